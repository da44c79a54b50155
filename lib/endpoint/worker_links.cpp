// SPDX-License-Identifier: BSD-3-Clause
// A worker's set-up: its address, its links, and the choice of one for each peer.
#include "endpoint/helper.hpp"
#include "endpoint/worker.hpp"
#include "link/loopback.hpp"
#include "runtime/log.hpp"
#include "runtime/random.hpp"

#include <algorithm>
#include <limits>

namespace weft::core {
namespace {

const Log worker_log("worker");

std::uint16_t random_port()
{
    constexpr unsigned first = 32768;
    return static_cast<std::uint16_t>(first + random_id() % (65536 - first));
}

} // namespace

Worker::Worker(Runtime &owner, Placement placement, proto::Stage<proto::ReassemblyJob> reassembly,
               proto::Stage<proto::RendezvousJob> rendezvous)
    : runtime(owner), engine(owner.settings, owner.shared_pool, placement, std::move(reassembly),
                             std::move(rendezvous)),
      courtesy_(owner.settings.yield), placement_(placement),
      loopback_{std::string(link::loopback.name), link::loopback.thresholds, true, nullptr}
{
    Devargs none;
    loopback_.device = link::loopback.configure(none);
    ++runtime.workers;
}

Worker::~Worker()
{
    const Call call(*this); // First, so that the helper cannot borrow the worker again.
    helper_.reset();
    linger_until([this] {
        return std::ranges::all_of(links_, [](const auto &open) { return open->link->settled(); });
    });
    links_.clear();
    --runtime.workers;
}

Result<std::unique_ptr<Worker>> Worker::open(Runtime &runtime, const char *listen)
{
    const Result<Address> wanted = listen ? resolve_address(listen) : Address{};
    if (!wanted)
        return wanted.error();
    if (listen && wanted->context != ContextId{})
        return make_error(WEFT_ERR_INVALID, "cannot listen on ", quote(listen),
                          ": endpoints get their numbers as they open; leave out the slash");

    const Placement placement = Placement::here(runtime.settings.hugepages);
    auto reassembly = proto::Stage<proto::ReassemblyJob>::create(placement);
    auto rendezvous = proto::Stage<proto::RendezvousJob>::create(placement);
    if (!reassembly || !rendezvous)
        return reassembly ? rendezvous.error() : reassembly.error();
    std::unique_ptr<Worker> worker(
        new Worker(runtime, placement, std::move(*reassembly), std::move(*rendezvous)));
    if (const Result<> bound = worker->bind(*wanted, listen != nullptr); !bound)
        return bound.error();
    worker_log.info("listening on ", to_string(worker->address_), ", NUMA node ", placement.node);
    return worker;
}

Result<> Worker::bind(Address wanted, bool chosen_by_user)
{
    constexpr int most_ports_tried = 100;
    const bool other_hosts = chosen_by_user && !wanted.ip.is_loopback();
    const bool any_port = wanted.port == 0;
    for (int tried = 1;; ++tried) {
        if (any_port)
            wanted.port = random_port();
        Result<> opened = open_links(wanted, other_hosts);
        if (opened)
            break;
        links_.clear();
        if (!any_port || opened.error().status != WEFT_ERR_ADDRESS_IN_USE ||
            tried == most_ports_tried)
            return opened;
    }

    std::optional<Ip> public_ip;
    bool serves_this_host = false;
    for (const std::unique_ptr<OpenLink> &open : links_) {
        const std::optional<Ip> ip = open->link->ip();
        serves_this_host |= !ip;
        if (ip && (!public_ip || ip == wanted.ip))
            public_ip = ip;
    }
    if (!is_local(wanted.ip) && public_ip != wanted.ip)
        return make_error(WEFT_ERR_INVALID, "cannot listen on ", to_string(wanted.ip),
                          ": it is no address of this host; use one of its own, or 0.0.0.0");
    address_ = wanted;
    if (wanted.ip.is_any())
        address_.ip = public_ip.value_or(Ip::loopback());
    address_.host = serves_this_host || is_local(address_.ip) ? runtime.host : HostId{};
    return {};
}

Result<> Worker::open_links(const Address &wanted, bool other_hosts)
{
    for (const ConfiguredDevice &device : runtime.devices) {
        if (device.on_demand && !other_hosts)
            continue;
        if (const Result<OpenLink *> opened = open_link(device, wanted, true); !opened)
            return opened.error();
    }
    return {};
}

Result<OpenLink *> Worker::open_link(const ConfiguredDevice &device, const Address &at,
                                     bool listens)
{
    auto open = std::make_unique<OpenLink>(*this, device);
    open->listens = listens;
    const link::Setup &setup =
        open->setup.emplace(link::Setup{.events = *open,
                                        .address = {runtime.host, at.ip, at.port, ContextId{}},
                                        .outbound_only = !listens,
                                        .settings = runtime.settings,
                                        .clock = *runtime.clock,
                                        .placement = placement_,
                                        .shared_pool = runtime.shared_pool,
                                        .directory = &engine.regions.directory});
    Result<std::unique_ptr<link::Link>> link = device.device->open(setup);
    if (!link)
        return link.error();
    open->link = std::move(*link);
    if (const Result<> watched = alarm_ ? alarm_->watch(open->link->descriptor()) : Result<>();
        !watched)
        return watched.error();
    return links_.emplace_back(std::move(open)).get();
}

Result<OpenLink *> Worker::link_on_demand(const ConfiguredDevice &device)
{
    for (const std::unique_ptr<OpenLink> &open : links_)
        if (&open->device == &device)
            return open.get();
    // The user did not ask to be reached from other hosts, so it only connects.
    return open_link(device, {.host = {}, .ip = {}, .port = address_.port}, false);
}

Result<OpenChannel> Worker::connect(ContextId local, const Address &remote)
{
    const bool to_self = runtime.peers.same(remote, address(local));
    std::string reasons;
    for (const ConfiguredDevice &device : to_self ? std::span(&loopback_, 1) : runtime.devices) {
        const Result<OpenLink *> open = link_on_demand(device);
        if (!open)
            return open.error();
        Result<link::ChannelPtr> channel = (*open)->link->connect(local, remote);
        if (channel) {
            worker_log.debug(to_string(remote), " is reached over ", device.driver, reasons);
            return OpenChannel{std::move(*channel), &device};
        }
        if (channel.error().status != WEFT_ERR_UNREACHABLE)
            return channel.error();
        reasons += concat("; ", device.driver, ": ", channel.error().message);
    }
    return make_error(WEFT_ERR_UNREACHABLE, "no link leads to ", to_string(remote), reasons);
}

Result<ContextId> Worker::attach(Endpoint &endpoint)
{
    if (endpoints_.size() > std::numeric_limits<std::uint16_t>::max())
        return Error{WEFT_ERR_LIMIT, "a worker has 65536 endpoints at most; open another worker"};
    std::uint16_t lowest_free = 0;
    for (auto used = endpoints_.begin();
         used != endpoints_.end() && used->first == ContextId{lowest_free}; ++used)
        ++lowest_free;
    const ContextId context{lowest_free};

    for (auto open = links_.begin(); open != links_.end(); ++open) {
        const Result<> listening = (*open)->listens ? (*open)->link->listen(context) : Result<>();
        if (listening)
            continue;
        for (const std::unique_ptr<OpenLink> &earlier : std::span(links_.begin(), open))
            if (earlier->listens)
                earlier->link->stop_listening(context);
        return listening.error();
    }
    endpoints_[context] = &endpoint;
    return context;
}

void Worker::stop_listening(ContextId context)
{
    for (const std::unique_ptr<OpenLink> &open : links_)
        if (open->listens)
            open->link->stop_listening(context);
}

Endpoint *Worker::endpoint(ContextId context) const
{
    const auto found = endpoints_.find(context);
    return found == endpoints_.end() ? nullptr : found->second;
}

Address Worker::address(ContextId context) const
{
    return {address_.host, address_.ip, address_.port, context};
}

} // namespace weft::core
