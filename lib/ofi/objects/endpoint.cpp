// SPDX-License-Identifier: BSD-3-Clause
// An endpoint's life.
#include "ofi/objects/endpoint.hpp"

#include "frontend/statistics.hpp"
#include "ofi/cm/connected_endpoint.hpp"
#include "ofi/info/address.hpp"
#include "ofi/info/offer.hpp"

namespace weft::ofi {
namespace {

constexpr std::array<std::uint64_t, 6> counted = {FI_SEND,  FI_RECV,        FI_READ,
                                                  FI_WRITE, FI_REMOTE_READ, FI_REMOTE_WRITE};

int close(fid *handle)
{
    Endpoint &endpoint = as<Endpoint>(handle);
    return endpoint.domain->locked([&] {
        const int result = endpoint.users == 0 ? endpoint.close() : -FI_EBUSY;
        if (result == 0)
            delete &endpoint;
        return result;
    });
}

int bind(fid *handle, fid *other, std::uint64_t flags)
{
    Endpoint &endpoint = as<Endpoint>(handle);
    return endpoint.domain->locked([&] { return endpoint.bind(other, flags); });
}

int control(fid *handle, int command, void *argument)
{
    Endpoint &endpoint = as<Endpoint>(handle);
    return endpoint.domain->locked([&] { return endpoint.control(command, argument); });
}

} // namespace

fi_ops Endpoint::base_operations = base_table(ofi::close, ofi::bind, ofi::control);

Endpoint::Endpoint(Domain &owner, const fi_info &info)
    : fid_ep{{},
             &option_operations,
             &name_operations,
             &message_operations,
             &rma_operations,
             &tagged_operations,
             &atomic_operations,
             &collective_operations},
      domain(owner), directed((info.caps & FI_DIRECTED_RECV) != 0), caps_(info.caps),
      type_(offer::type_of(info))
{
    transmit.op_flags = info.tx_attr ? info.tx_attr->op_flags : 0;
    receive.op_flags = info.rx_attr ? info.rx_attr->op_flags : 0;
}

bool Endpoint::can_have_its_source(const Domain &domain, const fi_info &info)
{
    const std::optional<weft_address> source = read_address(info.src_addr, info.src_addrlen);
    const std::string wanted = source ? to_text(*source) : "";
    const std::string any_port = with_any_port(domain.listen);
    if (!info.src_addr || wanted == domain.listen || wanted == any_port || wanted == "[::]:0" ||
        wanted == "0.0.0.0:0")
        return true;
    warn("endpoints have their domain's port; give that source address to fi_domain");
    return false;
}

int Endpoint::open(fid_domain *domain, fi_info *info, fid_ep **endpoint, void *context)
{
    return guarded([&] {
        if (!info || !offer::check_info(*info, "endpoint"))
            return -FI_EINVAL;
        if (offer::type_of(*info) == FI_EP_MSG)
            return release_to_app<Endpoint>(
                std::make_unique<ConnectedEndpoint>(as<Domain>(domain), *info), FI_CLASS_EP,
                context, endpoint);
        if (!can_have_its_source(as<Domain>(domain), *info))
            return -FI_EADDRNOTAVAIL;
        return release_to_app(std::make_unique<Endpoint>(as<Domain>(domain), *info), FI_CLASS_EP,
                              context, endpoint);
    });
}

int Endpoint::bind(struct fid *other, std::uint64_t flags)
{
    if (endpoint)
        return -FI_EOPBADSTATE;
    if (is<CompletionQueue>(other))
        return bind_queue(as<CompletionQueue>(other), flags);
    if (is<Counter>(other))
        return bind_counter(as<Counter>(other), flags);
    if (is<SharedTransmit>(other) || (is<Endpoint>(other) && other->fclass == FI_CLASS_SRX_CTX))
        return bind_shared(other);
    if (is<AddressVector>(other) && !peers) {
        if (as<AddressVector>(other).domain.get() != domain.get())
            return -FI_EDOMAIN;
        peers = Use(as<AddressVector>(other));
        return 0;
    }
    if (!is<EventQueue>(other) || events)
        return -FI_EINVAL;
    events = Use(as<EventQueue>(other));
    return 0;
}

int Endpoint::bind_queue(CompletionQueue &queue, std::uint64_t flags)
{
    const bool sends = (flags & FI_TRANSMIT) != 0;
    const bool receives = (flags & FI_RECV) != 0;
    if ((flags & ~(FI_TRANSMIT | FI_RECV | FI_SELECTIVE_COMPLETION)) != 0 || (!sends && !receives))
        return -FI_EBADFLAGS;
    if (queue.domain.get() != domain.get())
        return -FI_EDOMAIN;
    if ((sends && transmit.queue) || (receives && receive.queue))
        return -FI_EINVAL;
    for (Direction *direction : {sends ? &transmit : nullptr, receives ? &receive : nullptr}) {
        if (direction) {
            direction->queue = Use(queue);
            direction->selective = (flags & FI_SELECTIVE_COMPLETION) != 0;
        }
    }
    return 0;
}

int Endpoint::bind_counter(Counter &counter, std::uint64_t flags)
{
    if ((flags & ~(offer::message_directions | offer::memory_directions)) != 0)
        return -FI_EBADFLAGS;
    if (counter.domain.get() != domain.get())
        return -FI_EDOMAIN;
    for (std::size_t at = 0; at < counted.size(); ++at)
        if ((flags & counted[at]) != 0 && counters_[at])
            return -FI_EINVAL;
    for (std::size_t at = 0; at < counted.size(); ++at)
        if ((flags & counted[at]) != 0)
            counters_[at] = Use(counter);
    return 0;
}

int Endpoint::check_bindings() const
{
    if (!peers)
        return -FI_ENOAV;
    if (((caps_ & (FI_SEND | FI_READ | FI_WRITE)) != 0 && !transmit.queue) ||
        ((caps_ & FI_RECV) != 0 && !receive.queue))
        return -FI_ENOCQ;
    if (reports_sources() && receive.queue->senders && receive.queue->senders != peers.get()) {
        warn("endpoints with FI_SOURCE that share a receive queue must share an address vector");
        return -FI_EINVAL;
    }
    return 0;
}

void Endpoint::add_bindings(weft_endpoint_options &options) const
{
    // The two contexts of an index each add their own way.
    const bool transmits = fid.fclass != FI_CLASS_RX_CTX;
    const bool receives = fid.fclass != FI_CLASS_TX_CTX;
    if (transmits && transmit.queue)
        options.send_cq = transmit.queue->queue;
    if (receives && receive.queue)
        options.recv_cq = receive.queue->queue;
    weft_counters &to = options.counters;
    const std::array places = {&to.send,  &to.recv,        &to.read,
                               &to.write, &to.remote_read, &to.remote_write};
    for (std::size_t at = 0; at < places.size(); ++at)
        if (const bool is_own_way =
                (counted[at] & (FI_SEND | FI_READ | FI_WRITE)) != 0 ? transmits : receives;
            is_own_way && counters_[at])
            *places[at] = counters_[at]->counter;
}

bool Endpoint::has_counters() const
{
    return std::ranges::any_of(counters_,
                               [](const Use<Counter> &counter) { return bool(counter); });
}

void Endpoint::begin(weft_endpoint *opened)
{
    endpoint = opened;
    if (reports_sources()) {
        receive.queue->senders = peers.get();
        ++receive.queue->endpoints_with_source;
    }
    translate_op_flags();
}

void Endpoint::end()
{
    endpoint = nullptr;
    if (reports_sources() && --receive.queue->endpoints_with_source == 0)
        receive.queue->senders = nullptr;
}

int Endpoint::enable()
{
    if (endpoint || fid.fclass == FI_CLASS_SRX_CTX)
        return 0;
    int result = check_bindings();
    if (result == 0 && receiver_)
        result = receiver_->serve(*this);
    if (result != 0)
        return result;
    weft_endpoint_options options{};
    add_bindings(options);
    options.flags |= type_ == FI_EP_DGRAM ? WEFT_DATAGRAM : 0;
    options.context = this;
    options.receiver = receiver_ ? receiver_->endpoint : nullptr;
    weft_endpoint *opened = nullptr;
    result = domain->open_endpoint(options, {.first = 0, .exact = false}, opened);
    if (result == 0)
        begin(opened);
    return result;
}

int Endpoint::close()
{
    if (!endpoint)
        return 0;
    if (domain->parameters.stats)
        if (const Result<> printed = frontend::print_statistics(endpoint); !printed)
            warn(printed.error().message);
    // libfabric wants no word of what closing cancels. But the other context of an index wants its
    // buffers back.
    const std::uint32_t own = (fid.fclass != FI_CLASS_RX_CTX ? WEFT_SEND : 0) |
                              (fid.fclass != FI_CLASS_TX_CTX ? WEFT_RECV : 0);
    const weft_status status = weft_endpoint_close_quietly(endpoint, own);
    if (status == WEFT_ERR_BUSY)
        return log_and_errno(status);
    // libfabric lets closing drop what is under way, so undelivered messages are no failure.
    if (status != WEFT_OK)
        warn(weft_last_error());
    end();
    return 0;
}

int Endpoint::control(int command, void *argument)
{
    if (command == FI_ENABLE)
        return enable();
    if (command != FI_GETOPSFLAG && command != FI_SETOPSFLAG)
        return -FI_ENOSYS;
    auto &flags = *static_cast<std::uint64_t *>(argument);
    const std::uint64_t side = flags & (FI_TRANSMIT | FI_RECV);
    if (side != FI_TRANSMIT && side != FI_RECV)
        return -FI_EINVAL;
    Direction &direction = side == FI_TRANSMIT ? transmit : receive;
    if (command == FI_GETOPSFLAG) {
        flags = direction.op_flags;
        return 0;
    }
    if ((flags & ~side & ~(side == FI_TRANSMIT ? offer::tx_op_flags : offer::rx_op_flags)) != 0)
        return -FI_EBADFLAGS;
    direction.op_flags = flags & ~side;
    translate_op_flags();
    return 0;
}

void Endpoint::translate_op_flags()
{
    transmit.weft_flags = send_flags(transmit.op_flags);
    receive.weft_flags = receive.quiet_flag(receive.op_flags);
}

ssize_t Endpoint::not_posted(weft_status status) const
{
    if (status != WEFT_AGAIN)
        return log_and_errno(status);
    // Some applications post again without reading a queue.
    weft_poll(weft_endpoint_cq(endpoint), nullptr, 0);
    return -FI_EAGAIN;
}

} // namespace weft::ofi
