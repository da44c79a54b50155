// SPDX-License-Identifier: BSD-3-Clause
// fi_stx_context and fi_srx_context.
#include "ofi/objects/endpoint.hpp"

namespace weft::ofi {
namespace {

fi_ops_ep shared_transmit_options = {
    .size = sizeof shared_transmit_options,
    .cancel = unsupported,
    .getopt = [](fid *, int, int, void *, std::size_t *) { return -FI_ENOPROTOOPT; },
    .setopt = [](fid *, int, int, const void *, std::size_t) { return -FI_ENOPROTOOPT; },
    .tx_ctx = unsupported,
    .rx_ctx = unsupported,
    .rx_size_left = unsupported,
    .tx_size_left = unsupported,
};

} // namespace

fi_ops SharedTransmit::base_operations = base_table(close_in_domain<SharedTransmit>);

SharedTransmit::SharedTransmit(Domain &owner, const fi_tx_attr *attributes)
    : fid_stx{{}, &shared_transmit_options}, domain(owner),
      op_flags(attributes ? std::optional(attributes->op_flags) : std::nullopt)
{
}

int SharedTransmit::open(fid_domain *domain, fi_tx_attr *attributes, fid_stx **shared,
                         void *context)
{
    return guarded([&] {
        fi_info wanted{};
        wanted.tx_attr = attributes;
        if (!offer::check_info(wanted, "context"))
            return -FI_EINVAL;
        return release_to_app(std::make_unique<SharedTransmit>(as<Domain>(domain), attributes),
                              FI_CLASS_STX_CTX, context, shared);
    });
}

int open_shared_receive(fid_domain *domain, fi_rx_attr *attributes, fid_ep **shared, void *context)
{
    return as<Domain>(domain).locked([&] {
        fi_info wanted{};
        wanted.rx_attr = attributes;
        wanted.caps =
            attributes ? attributes->caps & (FI_DIRECTED_RECV | offer::tagged_multi_receive) : 0;
        if (!offer::check_info(wanted, "context"))
            return -FI_EINVAL;
        if (offer::asks_for_buffering(wanted)) {
            warn("a shared receive context takes posted receives; leave out FI_BUFFERED_RECV");
            return -FI_EINVAL;
        }
        return release_to_app<Endpoint>(std::make_unique<SharedReceive>(as<Domain>(domain), wanted),
                                        FI_CLASS_SRX_CTX, context, shared);
    });
}

int Endpoint::bind_shared(struct fid *other)
{
    const bool transmits = is<SharedTransmit>(other);
    if (fid.fclass != FI_CLASS_EP ||
        (transmits ? bool(transmitter_) : receiver_ || buffered || type_ == FI_EP_DGRAM))
        return -FI_EINVAL;
    if ((transmits ? as<SharedTransmit>(other).domain : as<Endpoint>(other).domain).get() !=
        domain.get())
        return -FI_EDOMAIN;
    if (transmits) {
        transmitter_ = Use<Used>(as<SharedTransmit>(other));
        transmit.op_flags = as<SharedTransmit>(other).op_flags.value_or(transmit.op_flags);
        translate_op_flags();
    } else {
        receiver_ = Use(as<SharedReceive>(other));
    }
    return 0;
}

SharedReceive::SharedReceive(Domain &owner, const fi_info &info)
    : Endpoint(owner, info), no_peers_(owner, {})
{
}

int SharedReceive::start()
{
    weft_endpoint_options options{};
    add_bindings(options);
    if (!receive.queue && !spare_)
        throw_if_failed(weft_cq_open(worker->handle, &spare_));
    options.recv_cq = spare_ ? spare_ : options.recv_cq;
    follow_oldest();
    // Number 0, which a node and service name, is left for a member.
    return open_on_worker(options, {.first = 1, .exact = false});
}

bool SharedReceive::open_for_post()
{
    return guarded([&] { return start(); }) == 0;
}

int SharedReceive::serve(const Endpoint &member)
{
    if (!member.receive.queue)
        return -FI_ENOCQ;
    members_.reserve(members_.size() + 1);
    if (!endpoint && !spare_)
        worker = member.worker;
    if (worker == member.worker)
        return endpoint ? 0 : start();
    warn("endpoints that share a receive context must have the same port and auth_key");
    return -FI_EINVAL;
}

void SharedReceive::add(Endpoint &member)
{
    members_.push_back(&member);
    follow_oldest();
}

void SharedReceive::remove(Endpoint &member)
{
    std::erase(members_, &member);
    follow_oldest();
}

void SharedReceive::follow_oldest()
{
    const Endpoint *oldest = members_.empty() ? nullptr : members_.front();
    peers = Use(oldest ? *oldest->peers : no_peers_);
    if (!spare_)
        return;
    if (receive.queue && (!oldest || receive.queue.get() != oldest->receive.queue.get()))
        std::exchange(receive.queue, {})->drop_extra(spare_);
    if (!oldest)
        return;
    if (!receive.queue) {
        oldest->receive.queue->add_extra(spare_);
        receive.queue = Use(*oldest->receive.queue);
    }
    receive.selective = oldest->receive.selective;
    translate_op_flags();
}

int SharedReceive::close()
{
    const int result = Endpoint::close();
    if (result == 0)
        weft_cq_close(spare_);
    return result;
}

} // namespace weft::ofi
