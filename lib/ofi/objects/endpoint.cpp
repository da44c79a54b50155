// SPDX-License-Identifier: BSD-3-Clause
// Opening, binding, enabling and closing an endpoint.
#include "ofi/objects/endpoint.hpp"

#include "frontend/statistics.hpp"
#include "ofi/cm/connected_endpoint.hpp"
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

fi_ops Endpoint::base_operations =
    base_table(ofi::close, ofi::bind, ofi::control, open_atomic_extension);

Endpoint::Endpoint(Domain &owner, const fi_info &info)
    : fid_ep{{},
             &option_operations,
             &name_operations,
             &message_operations,
             &rma_operations,
             &tagged_operations,
             &atomic_operations,
             &collective_operations},
      domain(owner), directed((info.caps & FI_DIRECTED_RECV) != 0), worker(&owner.workers.front()),
      caps_(info.caps), type_(offer::type_of(info))
{
    transmit.op_flags = info.tx_attr ? info.tx_attr->op_flags : 0;
    receive.op_flags = info.rx_attr ? info.rx_attr->op_flags : 0;
    translate_op_flags();
}

Endpoint::~Endpoint()
{
    if (number_)
        worker->release(*number_);
}

int Endpoint::open(fid_domain *handle, fi_info *info, fid_ep **endpoint, void *context)
{
    Domain &domain = as<Domain>(handle);
    return guarded([&] {
        if (!info || !offer::check_info(*info, "endpoint"))
            return -FI_EINVAL;
        // Before the lock, since it may call on a passive endpoint, which takes that of the feeds.
        std::unique_ptr<Endpoint> opened = offer::type_of(*info) == FI_EP_MSG
                                               ? std::make_unique<ConnectedEndpoint>(domain, *info)
                                               : std::make_unique<Endpoint>(domain, *info);
        if (offer::asks_for_buffering(*info))
            opened->buffered = std::make_unique<BufferedReceive>(*opened);
        const int result = domain.locked([&] { return opened->place(*info); });
        return result != 0 ? result
                           : release_to_app(std::move(opened), FI_CLASS_EP, context, endpoint);
    });
}

int Endpoint::bind(struct fid *other, std::uint64_t flags)
{
    if (endpoint && !is<Counter>(other))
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
    translate_op_flags();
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
    ScopeGuard undo([&] {
        for (std::size_t at = 0; at < counted.size(); ++at)
            if ((flags & counted[at]) != 0)
                counters_[at] = {};
    });
    const int result = endpoint ? bind_counters_late(endpoint) : 0;
    if (result == 0)
        undo.keep();
    return result;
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
        options.send_cq = transmit.queue->on(worker->handle);
    if (receives && receive.queue)
        options.recv_cq = receive.queue->on(worker->handle);
    weft_counters &to = options.counters;
    const std::array places = {&to.send,  &to.recv,        &to.read,
                               &to.write, &to.remote_read, &to.remote_write};
    for (std::size_t at = 0; at < places.size(); ++at)
        if (const bool is_own_way =
                (counted[at] & (FI_SEND | FI_READ | FI_WRITE)) != 0 ? transmits : receives;
            is_own_way && counters_[at])
            *places[at] = counters_[at]->counters.on(worker->handle);
}

int Endpoint::bind_counters_late(weft_endpoint *running) const
{
    weft_endpoint_options options{};
    add_bindings(options);
    const weft_status status = weft_endpoint_bind_counters(running, &options.counters);
    return status == WEFT_OK ? 0 : log_and_errno(status);
}

void Endpoint::begin(weft_endpoint *opened)
{
    endpoint = opened;
    if (reports_sources()) {
        receive.queue->senders = peers.get();
        ++receive.queue->endpoints_with_source;
    }
}

void Endpoint::end()
{
    endpoint = nullptr;
    if (reports_sources() && --receive.queue->endpoints_with_source == 0)
        receive.queue->senders = nullptr;
}

int Endpoint::open_on_worker(const weft_endpoint_options &options, DomainWorker::Number taken)
{
    weft_endpoint *opened = nullptr;
    const int result = worker->open_endpoint(options, taken, opened);
    if (result == 0)
        begin(opened);
    return result;
}

int Endpoint::open_buffered(weft_endpoint_options &options)
{
    if (!receive.queue)
        return -FI_ENOCQ;
    throw_if_failed(weft_cq_open(worker->handle, &buffered->queue));
    receive.queue->add_extra(buffered->queue, buffered.get());
    options.recv_cq = buffered->queue;
    options.lend_limit = buffered->limit;
    options.lend_minimum = buffered->minimum;
    return 0;
}

void Endpoint::close_buffered()
{
    if (!buffered || !buffered->queue)
        return;
    receive.queue->drop_extra(buffered->queue);
    weft_cq_close(std::exchange(buffered->queue, nullptr));
}

int Endpoint::enable()
{
    if (endpoint)
        return 0;
    if (const int result = check_bindings())
        return result;
    if (const int result = receiver_ ? receiver_->serve(*this) : 0)
        return result;
    weft_endpoint_options options{};
    add_bindings(options);
    options.flags |= type_ == FI_EP_DGRAM ? WEFT_DATAGRAM : 0;
    options.context = this;
    options.receiver = receiver_ ? receiver_->endpoint : nullptr;
    ScopeGuard undo([&] { close_buffered(); });
    if (const int result = buffered ? open_buffered(options) : 0)
        return result;
    if (const int result = open_on_worker(options, {number_.value_or(0), number_.has_value()}))
        return result;
    undo.keep();
    if (receiver_)
        receiver_->add(*this);
    return 0;
}

int Endpoint::close()
{
    if (!endpoint)
        return 0;
    if (domain->parameters.stats)
        if (const Result<> printed = frontend::print_statistics(endpoint); !printed)
            warn(printed.error().message);
    // What closing cancels has no entry in libfabric. But the other context of an index stays open,
    // so its operations need one.
    const std::uint32_t own = (fid.fclass != FI_CLASS_RX_CTX ? WEFT_SEND : 0) |
                              (fid.fclass != FI_CLASS_TX_CTX ? WEFT_RECV : 0);
    const weft_status status = weft_endpoint_close_quietly(endpoint, own);
    if (status == WEFT_ERR_BUSY)
        return log_and_errno(status);
    // libfabric lets closing drop what is under way, so undelivered messages are no failure.
    if (status != WEFT_OK)
        warn(weft_last_error());
    end();
    close_buffered();
    if (receiver_)
        receiver_->remove(*this);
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
    tagged_op_flags = (caps_ & offer::tagged_multi_receive) != 0 ? receive.op_flags : 0;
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
