// SPDX-License-Identifier: BSD-3-Clause
#include "ofi/cm/passive_endpoint.hpp"

#include "ofi/info/address.hpp"

#include <weft/connection.h>

#include <rdma/fi_cm.h>

namespace weft::ofi {
namespace {

PassiveEndpoint &self(fid *handle) { return as<PassiveEndpoint>(handle); }

fi_ops_ep passive_options = {
    .size = sizeof passive_options,
    .cancel = unsupported,
    .getopt =
        [](fid *, int level, int option, void *value, std::size_t *length) {
            return get_private_data_size(level, option, value, length);
        },
    .setopt = [](fid *, int, int, const void *, std::size_t) { return -FI_ENOPROTOOPT; },
    .tx_ctx = unsupported,
    .rx_ctx = unsupported,
    .rx_size_left = unsupported,
    .tx_size_left = unsupported,
};

fi_ops_cm passive_management = {
    .size = sizeof passive_management,
    .setname = unsupported,
    .getname = [](fid *handle, void *bytes,
                  std::size_t *length) { return copy_out(self(handle).address(), bytes, length); },
    .getpeer = unsupported,
    .connect = unsupported,
    .listen = [](fid_pep *handle) { return guarded([&] { return self(&handle->fid).listen(); }); },
    .accept = unsupported,
    .reject =
        [](fid_pep *handle, fid *request, const void *data, std::size_t length) {
            return self(&handle->fid).reject(request, private_data(data, length));
        },
    .shutdown = unsupported,
    .join = unsupported,
};

} // namespace

fi_ops ConnectionRequest::base_operations = base_table([](fid *) { return 0; });
fi_ops PassiveEndpoint::base_operations = base_table(
    close_unless_used<PassiveEndpoint>,
    [](struct fid *handle, struct fid *other, std::uint64_t) { return self(handle).bind(other); },
    // Requests beyond those that Weft reports wait, so any backlog is met.
    [](struct fid *, int command, void *) { return command == FI_BACKLOG ? 0 : -FI_ENOSYS; });

int get_private_data_size(int level, int option, void *value, std::size_t *length)
{
    if (level != FI_OPT_ENDPOINT || option != FI_OPT_CM_DATA_SIZE)
        return -FI_ENOPROTOOPT;
    return copy_out(std::size_t{WEFT_MAX_PRIVATE}, value, length);
}

std::span<const std::byte> private_data(const void *data, std::size_t length)
{
    return {static_cast<const std::byte *>(data),
            data ? std::min<std::size_t>(length, WEFT_MAX_PRIVATE) : 0};
}

PassiveEndpoint::PassiveEndpoint(const fi_info &info)
    : fid_pep{{}, &passive_options, &passive_management}, info_(fi_dupinfo(&info))
{
    if (!info_)
        throw std::bad_alloc();
}

PassiveEndpoint::~PassiveEndpoint()
{
    if (!domain_)
        return;
    {
        const Domain::Lock lock(*domain_);
        for (EventFeed *feed : domain_->wait_queue.feeds)
            feed->handlers.clear();
        weft_endpoint_close(endpoint_);
    }
    if (events_)
        events_->forget(&fid);
    domain_.reset(); // Before the queue that it feeds can close.
}

int PassiveEndpoint::open(fid_fabric *fabric, fi_info *info, fid_pep **opened, void *context)
{
    return guarded([&] {
        if (!info || !info->ep_attr || info->ep_attr->type != FI_EP_MSG) {
            warn("cannot open the passive endpoint: ep_attr.type can only be FI_EP_MSG");
            return -FI_EINVAL;
        }
        auto passive = std::make_unique<PassiveEndpoint>(*info);
        if (const int result = Domain::open(as<Fabric>(fabric), info, true, passive->domain_))
            return result;
        const int result =
            passive->domain_->open_endpoint({}, {.first = 0, .exact = true}, passive->endpoint_);
        return result != 0 ? result
                           : release_to_app(std::move(passive), FI_CLASS_PEP, context, opened);
    });
}

int PassiveEndpoint::bind(struct fid *other)
{
    if (!is<EventQueue>(other) || events_)
        return -FI_EINVAL;
    events_ = Use(as<EventQueue>(other));
    return 0;
}

int PassiveEndpoint::listen()
{
    if (!events_)
        return -FI_ENOEQ;
    EventFeed &feed = EventFeed::between(*domain_, *events_);
    const Domain::Lock lock(*domain_);
    feed.handlers[nullptr] = [this](const weft_completion &event) { on_request(event); };
    const weft_status status = weft_listen(endpoint_, feed.queue);
    return status == WEFT_OK ? 0 : log_and_errno(status);
}

void PassiveEndpoint::on_request(const weft_completion &event)
{
    ConnectionRequest &request = requests_[event.data];
    request = {{FI_CLASS_CONNREQ, nullptr, &ConnectionRequest::base_operations}, this, event.data};
    InfoPtr info(fi_dupinfo(info_.get()));
    if (!info) {
        finish_request(event.data, weft_reject(endpoint_, event.data, nullptr, 0));
        return;
    }
    weft_address requester;
    const bool is_known = weft_peer_address(domain_->runtime, event.peer, &requester) == WEFT_OK;
    store_address(is_known ? std::optional(requester) : std::nullopt, info->dest_addr,
                  info->dest_addrlen);
    info->handle = &request;
    events_->add_connection_event(FI_CONNREQ, &fid, std::move(info),
                                  private_data(event.buffer, event.length));
}

int PassiveEndpoint::accept(std::uint64_t request, weft_endpoint *acceptor,
                            std::span<const std::byte> data, weft_cq *events)
{
    const Domain::Lock lock(*domain_);
    return finish_request(
        request, weft_accept(endpoint_, request, acceptor, data.data(), data.size(), events));
}

int PassiveEndpoint::reject(const struct fid *handle, std::span<const std::byte> data)
{
    const Domain::Lock lock(*domain_);
    for (const auto &[id, request] : requests_) {
        if (&request == handle) {
            // One whose requester has left is gone already, which is as good.
            const weft_status status = weft_reject(endpoint_, id, data.data(), data.size());
            return finish_request(id, status == WEFT_ERR_INVALID ? WEFT_OK : status);
        }
    }
    return -FI_EINVAL;
}

int PassiveEndpoint::finish_request(std::uint64_t request, weft_status answered)
{
    if (answered != WEFT_OK)
        return log_and_errno(answered); // The application may still reject it.
    requests_.erase(request);
    return 0;
}

weft_address PassiveEndpoint::address() const
{
    weft_address own;
    weft_endpoint_address(endpoint_, &own);
    return own;
}

} // namespace weft::ofi
