// SPDX-License-Identifier: BSD-3-Clause
#include "ofi/cm/connected_endpoint.hpp"

#include "ofi/info/address.hpp"

#include <weft/connection.h>

#include <rdma/fi_cm.h>

#include <thread>

namespace weft::ofi {
namespace {

ConnectedEndpoint &self(fid_ep *handle) { return as<ConnectedEndpoint>(handle); }

fi_ops_cm management = {
    .size = sizeof management,
    .setname = [](fid *handle, void *bytes,
                  std::size_t length) { return name_operations.setname(handle, bytes, length); },
    .getname = [](fid *handle, void *bytes,
                  std::size_t *length) { return name_operations.getname(handle, bytes, length); },
    .getpeer = [](fid_ep *handle, void *bytes,
                  std::size_t *length) { return self(handle).get_peer(bytes, length); },
    .connect =
        [](fid_ep *handle, const void *address, const void *data, std::size_t length) {
            return guarded(
                [&] { return self(handle).connect(address, private_data(data, length)); });
        },
    .listen = unsupported,
    .accept =
        [](fid_ep *handle, const void *data, std::size_t length) {
            return guarded([&] { return self(handle).accept(private_data(data, length)); });
        },
    .reject = unsupported,
    .shutdown =
        [](fid_ep *handle, std::uint64_t flags) {
            return flags == 0 ? self(handle).shut_down() : -FI_EBADFLAGS;
        },
    .join = unsupported,
};

} // namespace

ConnectedEndpoint::ConnectedEndpoint(Domain &owner, const fi_info &info)
    : Endpoint(owner, info), vector_(owner, {}),
      remote_(read_address(owner.format, info.dest_addr, info.dest_addrlen))
{
    if (is<PassiveEndpoint>(info.handle)) {
        PassiveEndpoint &passive = as<PassiveEndpoint>(info.handle);
        if (const int result = passive.give_up_port())
            throw std::system_error(-result, std::generic_category());
        inherited_ = passive.address();
    }
    cm = &management;
    peers = Use(vector_);
    if (is<ConnectionRequest>(info.handle)) {
        const auto &request = *static_cast<const ConnectionRequest *>(info.handle);
        listener_ = Use(*request.listener);
        request_ = request.id;
        if (owner.format != Format::weft)
            listeners_name_ = listener_->address();
    }
}

int ConnectedEndpoint::place(const fi_info &info)
{
    // The source address of a request is the listener's.
    return listener_ || inherited_ ? place_at(info, inherited_) : Endpoint::place(info);
}

std::optional<weft_address> ConnectedEndpoint::name() const
{
    return listeners_name_ ? listeners_name_ : Endpoint::name();
}

ConnectedEndpoint::~ConnectedEndpoint() { peers = {}; }

int ConnectedEndpoint::start_connection(const std::function<int(weft_cq *)> &start)
{
    if (!events)
        return -FI_ENOEQ;
    if (!domain->thread_safe) {
        warn("the domain was not opened for FI_EP_MSG; give fi_domain the endpoint's fi_info");
        return -FI_EDOMAIN;
    }
    EventFeed &feed = EventFeed::between(*domain, *events);
    const Domain::Lock lock(*domain);
    if (feed_)
        return -FI_EISCONN;
    weft_cq *const queue = feed.queues.on(worker->handle);
    int result = enable();
    feed.handlers[static_cast<Endpoint *>(this)] = [this](const weft_completion &event) {
        on_event(event);
    };
    result = result == 0 ? start(queue) : result;
    if (result == 0)
        feed_ = &feed;
    else
        feed.handlers.erase(static_cast<Endpoint *>(this));
    return result;
}

int ConnectedEndpoint::connect(const void *address, std::span<const std::byte> data)
{
    const std::optional<weft_address> listener =
        address ? read_address(domain->format, address) : remote_;
    if (!listener || listener_)
        return -FI_EINVAL;
    return start_connection([&](weft_cq *queue) {
        remote_ = listener;
        // Then the acceptor's FI_CONNECTED comes first, whatever this process does after its own.
        core::unwrap(endpoint).awaits_acceptor = true;
        weft_status status = domain->add_peer(*listener, connect_peer_);
        if (status == WEFT_OK)
            status = weft_connect(endpoint, connect_peer_, data.data(), data.size(), queue);
        return status == WEFT_OK ? 0 : log_and_errno(status);
    });
}

int ConnectedEndpoint::accept(std::span<const std::byte> data)
{
    if (!listener_)
        return -FI_EOPBADSTATE;
    const int result = start_connection(
        [&](weft_cq *queue) { return listener_->accept(request_, endpoint, data, queue); });
    if (result == 0)
        listener_ = {};
    return result;
}

void ConnectedEndpoint::on_event(const weft_completion &event)
{
    is_over_ = event.tag == WEFT_SHUT_DOWN || event.status != WEFT_OK;
    if (event.tag == WEFT_SHUT_DOWN) {
        events->add_connection_event(FI_SHUTDOWN, &fid, nullptr, {});
    } else if (event.status != WEFT_OK) {
        feed_->report_failure({&fid, fid.context, 0}, event);
    } else {
        vector_.otherwise = event.peer;
        if (domain->format == Format::weft || connect_peer_ == WEFT_ANY_PEER)
            weft_peer_address(domain->runtime, event.peer, &remote_.emplace());
        events->add_connection_event(FI_CONNECTED, &fid, nullptr,
                                     private_data(event.buffer, event.length));
    }
}

int ConnectedEndpoint::shut_down()
{
    {
        const Domain::Lock lock(*domain);
        if (!feed_)
            return -FI_ENOTCONN;
        if (const weft_status status = weft_shutdown(endpoint))
            return log_and_errno(status);
    }
    // fi_cm(3) has the buffers free on return. That needs the peer's answer, which may be slow.
    Deadline endless(-1);
    for (bool was_over = false; !was_over;
         std::this_thread::sleep_for(std::chrono::microseconds(50))) {
        if (endless.was_signalled())
            return -FI_EINTR;
        const Domain::Lock lock(*domain);
        was_over = is_over_; // The poll after that cancels what is pending.
        feed_->collect();
    }
    return 0;
}

int ConnectedEndpoint::get_peer(void *bytes, std::size_t *length)
{
    const Domain::Lock lock(*domain);
    if (!remote_ || vector_.otherwise == AddressVector::no_peer)
        return -FI_ENOTCONN;
    return write_address(domain->format, *remote_, bytes, length);
}

int ConnectedEndpoint::close()
{
    if (const int result = Endpoint::close())
        return result;
    if (feed_) {
        feed_->handlers.erase(static_cast<Endpoint *>(this));
        feed_->collect(); // Or the next endpoint at this address would get its events.
        events->forget(&fid);
    }
    if (connect_peer_ != WEFT_ANY_PEER)
        domain->remove_peer(connect_peer_);
    return 0;
}

} // namespace weft::ofi
