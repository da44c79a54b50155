// SPDX-License-Identifier: BSD-3-Clause
// A worker's set-up: its address, its links, and the choice of one for each peer.
#include "core/worker.hpp"
#include "link/loopback.hpp"
#include "proto/connection.hpp"
#include "runtime/log.hpp"
#include "runtime/random.hpp"
#include "runtime/unwinding.hpp"

#include <pthread.h>

#include <algorithm>
#include <limits>

namespace weft::core {
namespace {

const Log worker_log("worker");

/// Guarded by a ForkBarrier. Never destroyed: a worker may be a static object.
List<Worker, Worker> &all_workers()
{
    static auto *const workers = new List<Worker, Worker>;
    return *workers;
}

[[maybe_unused]] const int locks_children_out = pthread_atfork(nullptr, nullptr, [] {
    for (Worker &worker : all_workers())
        worker.lock.lock_out();
});

void add_reason(std::string &reasons, std::string_view driver, std::string_view why)
{
    reasons += concat(reasons.empty() ? "" : "; ", driver, ": ", why);
}

/// Debian gives a host's own name to 127.0.1.1.
bool hides_loopback(std::string_view listen)
{
    const auto has = [&](std::string_view part) { return listen.find(part) != listen.npos; };
    return !listen.starts_with("127.") && !has("[") && !has("localhost") && !has("loopback");
}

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
      yield_policy_(owner.settings.yield), placement_(placement),
      loopback_{std::string(link::loopback.name), link::loopback.thresholds, true, nullptr}
{
    Devargs none;
    loopback_.device = link::loopback.configure(none);
    const ForkBarrier barrier;
    all_workers().push_back(*this);
    ++runtime.workers;
}

Worker::~Worker()
{
    // First, so that the progress thread cannot borrow the worker again.
    const WorkerGuard guard(*this);
    progress_thread.reset();
    linger_until([this] {
        return std::ranges::all_of(links_, [](const auto &open) { return open->link->settled(); });
    });
    monitor.reset();
    links_.clear();
    const ForkBarrier barrier;
    all_workers().remove(*this);
    --runtime.workers;
}

Result<Address> Worker::read_listen(const char *listen)
{
    Result<Address> wanted = listen ? resolve_address(listen) : Address{};
    if (listen && wanted && wanted->context != ContextId{})
        return make_error(WEFT_ERR_INVALID, "cannot listen on ", quote(listen),
                          ": endpoints get their numbers as they open; leave out the slash");
    if (listen && wanted && wanted->ip.is_loopback() && hides_loopback(listen))
        worker_log.warning("other hosts cannot reach ", quote(listen),
                           ": on this host that name is the loopback address ",
                           to_string(wanted->ip), "; listen on 0.0.0.0, or mend /etc/hosts");
    return wanted;
}

Result<std::unique_ptr<Worker>> Worker::open(Runtime &runtime, const char *listen)
{
    const Result<Address> wanted = read_listen(listen);
    return wanted ? open(runtime, *wanted, listen != nullptr, {}) : wanted.error();
}

Result<std::unique_ptr<Worker>> Worker::open(Runtime &runtime, const Address &wanted,
                                             bool chosen_by_user, std::span<const int> launch_nodes)
{
    runtime.check_not_inherited();
    const Placement placement = Placement::here(runtime.settings.hugepages);
    auto reassembly = proto::Stage<proto::ReassemblyJob>::create(placement);
    auto rendezvous = proto::Stage<proto::RendezvousJob>::create(placement);
    if (!reassembly || !rendezvous)
        return reassembly ? rendezvous.error() : reassembly.error();
    std::unique_ptr<Worker> worker(
        new Worker(runtime, placement, std::move(*reassembly), std::move(*rendezvous)));
    worker->launch_nodes_.assign(launch_nodes.begin(), launch_nodes.end());
    if (const Result<> bound = worker->bind(wanted, chosen_by_user); !bound)
        return bound.error();
    worker->monitor = runtime.monitor->watch(*worker);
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
        if (const Result<OpenLink *> opened = link_of(device, wanted, true); !opened)
            return opened.error();
    }
    return {};
}

Result<OpenLink *> Worker::open_link(const ConfiguredDevice &device, const Address &at,
                                     bool listens)
{
    auto open = std::make_unique<OpenLink>(*this, device);
    open->listens = listens;
    const link::Setup &setup = open->setup.emplace(
        link::Setup{.events = *open,
                    .address = {runtime.host, at.ip, at.port, ContextId{}},
                    .outbound_only = !listens,
                    .settings = runtime.settings,
                    .clock = *runtime.clock,
                    .placement = placement_,
                    .shared_pool = runtime.shared_pool,
                    .directory = &engine.regions.directory,
                    .launch_nodes = launch_nodes_,
                    .carrier = device.carrier ? device.carrier->device.get() : nullptr,
                    .falls_back = !device.base()->only_carries});
    occupy_standard_streams(); // For the descriptors of DPDK's drivers, and of rdma-core.
    Result<std::unique_ptr<link::Link>> link = device.device->open(setup);
    if (!link)
        return link.error();
    open->link = std::move(*link);
    if (const Result<> watched = wait_fd_ ? wait_fd_->watch(open->link->descriptor()) : Result<>();
        !watched)
        return watched.error();
    return links_.emplace_back(std::move(open)).get();
}

Result<OpenLink *> Worker::link_of(const ConfiguredDevice &device, const Address &at, bool listens)
{
    for (const std::unique_ptr<OpenLink> &open : links_)
        if (open->device.base() == device.base())
            return &open->device == &device ? open.get() : nullptr;
    if (passed_over_.contains(device.driver))
        return nullptr;
    Result<OpenLink *> opened = open_link(device, at, listens);
    if (opened || !device.is_optional() || opened.error().status == WEFT_ERR_ADDRESS_IN_USE)
        return opened;
    worker_log.debug("no ", device.driver, " link: ", opened.error().message);
    passed_over_[device.driver] = opened.error().message;
    return nullptr;
}

Result<> Worker::check_destination(const Address &remote) const
{
    if (remote.ip.is_loopback() && remote.host.known() && remote.host != runtime.host)
        return make_error(
            WEFT_ERR_UNREACHABLE, to_string(remote),
            " is a loopback address on another host or in another network namespace; have that "
            "side listen on 0.0.0.0, or on an address that this one can reach");
    return {};
}

Result<OpenChannel> Worker::connect(ContextId local, const Address &remote)
{
    if (const Result<> reachable = check_destination(remote); !reachable)
        return reachable.error();
    const bool to_self = runtime.peers.same(remote, address(local));
    std::string reasons;
    std::string refusals; // Those of them that are about this peer.
    for (const ConfiguredDevice &device : to_self ? std::span(&loopback_, 1) : runtime.devices) {
        // If it is not open yet, the user did not ask to be reached from other hosts.
        const Result<OpenLink *> open =
            link_of(device, {.host = {}, .ip = {}, .port = address_.port}, false);
        if (!open)
            return open.error();
        if (const auto passed = passed_over_.find(device.driver); passed != passed_over_.end())
            add_reason(reasons, device.driver, passed->second);
        if (!*open)
            continue;
        Result<link::ChannelPtr> channel = (*open)->link->connect(local, remote);
        if (channel) {
            if_memory_allows([&] {
                worker_log.debug(to_string(remote), " is reached over ", device.driver,
                                 reasons.empty() ? "" : "; ", reasons);
            });
            return OpenChannel{std::move(*channel), &device, keep_reason(std::move(reasons))};
        }
        if (channel.error().status != WEFT_ERR_UNREACHABLE)
            return channel.error();
        add_reason(reasons, device.driver, channel.error().message);
        add_reason(refusals, device.driver, channel.error().message);
    }
    return make_error(WEFT_ERR_UNREACHABLE, "no link leads to ", to_string(remote), "; ", refusals);
}

const char *Worker::keep_reason(std::string reason) noexcept
{
    constexpr std::size_t most_kept = 256;
    const char *kept = "there is no room to keep the reason; see --log-level=weft.*:debug";
    if (reasons_.size() < most_kept || reasons_.contains(reason))
        if_memory_allows([&] { kept = reasons_.insert(std::move(reason)).first->c_str(); });
    return kept;
}

const char *Worker::why_accepted()
{
    std::string reasons = "the peer chose the link";
    for (const auto &[driver, why] : passed_over_)
        add_reason(reasons, driver, why);
    return keep_reason(std::move(reasons));
}

void OpenLink::replaced(link::Channel &channel, link::ChannelPtr carrier, std::string_view why)
{
    proto::Connection &connection = proto::Connection::of(channel);
    const ConfiguredDevice &next = *device.carrier;
    if_memory_allows([&] { worker.monitor->note_handover(connection); });
    connection.use(std::move(carrier), next.driver.c_str(), next.thresholds);
    ++worker.events;
    if_memory_allows([&] {
        std::string reasons = connection.why;
        add_reason(reasons, device.driver, why);
        connection.why = worker.keep_reason(std::move(reasons));
        worker_log.info(to_string(*worker.runtime.peers.address_of(connection.peer)),
                        " is reached over ", next.driver, "; ", device.driver, ": ", why);
    });
}

Result<ContextId> Worker::attach(Endpoint &endpoint, std::optional<std::uint32_t> number)
{
    if (std::max<std::size_t>(endpoints_.size(), number.value_or(0)) >
        std::numeric_limits<std::uint16_t>::max())
        return Error{WEFT_ERR_LIMIT,
                     "a worker has 65536 endpoints at most, numbered from 0; open another worker"};
    const std::size_t chosen =
        number ? *number : std::min(numbers_taken_.find('\0'), numbers_taken_.size());
    numbers_taken_.resize(std::max(numbers_taken_.size(), chosen + 1));
    const auto context = static_cast<ContextId>(chosen);
    if (endpoints_.contains(context))
        return make_error(WEFT_ERR_ADDRESS_IN_USE, "another endpoint has the address ",
                          to_string(address(context)), "; close that, or choose another number");

    auto open = links_.begin();
    Undo stop([&] {
        for (const std::unique_ptr<OpenLink> &earlier : std::span(links_.begin(), open))
            if (earlier->listens)
                earlier->link->stop_listening(context);
    });
    for (; open != links_.end(); ++open)
        if (const Result<> listening =
                (*open)->listens ? (*open)->link->listen(context) : Result<>();
            !listening)
            return listening.error();
    endpoints_[context] = &endpoint;
    numbers_taken_[chosen] = 1;
    stop.keep();
    return context;
}

void Worker::detach(ContextId context)
{
    if (endpoints_.erase(context) != 0)
        numbers_taken_[std::size_t(context)] = 0;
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
