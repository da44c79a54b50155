// SPDX-License-Identifier: BSD-3-Clause
// fi_stx_context and fi_srx_context.
#include "ofi/objects/endpoint.hpp"

namespace weft::ofi {

fi_ops SharedTransmit::base_operations = base_table(close_in_domain<SharedTransmit>);

SharedTransmit::SharedTransmit(Domain &owner, const fi_tx_attr *attributes)
    : fid_stx{{}, &option_operations}, domain(owner),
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
    return guarded([&] {
        fi_info wanted{};
        wanted.rx_attr = attributes;
        wanted.caps = attributes ? attributes->caps & FI_DIRECTED_RECV : 0;
        if (!offer::check_info(wanted, "context"))
            return -FI_EINVAL;
        return release_to_app(std::make_unique<Endpoint>(as<Domain>(domain), wanted),
                              FI_CLASS_SRX_CTX, context, shared);
    });
}

int Endpoint::bind_shared(struct fid *other)
{
    const bool transmits = is<SharedTransmit>(other);
    if (fid.fclass != FI_CLASS_EP ||
        (transmits ? bool(transmitter_) : receiver_ || type_ != FI_EP_RDM))
        return -FI_EINVAL;
    if ((transmits ? as<SharedTransmit>(other).domain : as<Endpoint>(other).domain).get() !=
        domain.get())
        return -FI_EDOMAIN;
    if (transmits) {
        transmitter_ = Use<Used>(as<SharedTransmit>(other));
        transmit.op_flags = as<SharedTransmit>(other).op_flags.value_or(transmit.op_flags);
    } else {
        receiver_ = Use(as<Endpoint>(other));
    }
    return 0;
}

int Endpoint::serve(const Endpoint &member)
{
    if (endpoint)
        return 0;
    if (!member.receive.queue)
        return -FI_ENOCQ;
    peers = member.peers ? Use(*member.peers) : Use<AddressVector>();
    receive.queue = Use(*member.receive.queue);
    receive.selective = member.receive.selective;
    weft_endpoint_options options{};
    add_bindings(options);
    weft_endpoint *opened = nullptr;
    // Number 0, which a node and service name, is left for the member.
    const int result = domain->open_endpoint(options, {.first = 1, .exact = false}, opened);
    if (result == 0)
        begin(opened);
    return result;
}

} // namespace weft::ofi
