// SPDX-License-Identifier: BSD-3-Clause
#include "core/link_set.hpp"

#include "core/worker.hpp"
#include "link/driver.hpp"
#include "runtime/log.hpp"
#include "runtime/random.hpp"
#include "runtime/text.hpp"
#include "runtime/unwinding.hpp"

#include <algorithm>

namespace weft::core {
namespace {

const Log worker_log("worker");

/// Debian gives a host's own name to 127.0.1.1.
bool is_host_name(std::string_view listen)
{
    const auto has = [&](std::string_view part) { return listen.find(part) != listen.npos; };
    return !listen.starts_with("127.") && !has("[") && !has("localhost") && !has("loopback");
}

std::uint16_t random_port()
{
    constexpr unsigned first = 32768;
    return static_cast<std::uint16_t>(first + random_id() % (65536 - first));
}

bool leads_to(link::DatagramPort &port, const Address &remote)
{
    const Result<link::DatagramRoute> routed = port.route(remote);
    return routed || routed.error().status != WEFT_ERR_UNREACHABLE;
}

} // namespace

LinkSet::LinkSet(Worker &owner, std::span<const int> launch_nodes)
    : worker_(owner), launch_nodes_(launch_nodes.begin(), launch_nodes.end()),
      loopback_{std::string(link::loopback.name), link::loopback.thresholds, true, nullptr}
{
    // claimed() may open a link while the worker walks them.
    links_.reserve(owner.runtime.devices.size() + 1);
    Devargs none;
    loopback_.device = link::loopback.configure(none);
}

Result<Address> LinkSet::parse_listen(const char *listen)
{
    Result<Address> wanted = listen ? resolve_address(listen) : Address{};
    if (listen && wanted && wanted->context != EndpointIndex{})
        return make_error(
            WEFT_ERR_INVALID,
            "cannot listen on {}: endpoints get their numbers as they open; leave out the slash",
            quote(listen));
    if (listen && wanted && wanted->ip.is_loopback() && is_host_name(listen))
        worker_log.warning("other hosts cannot reach {}: on this host that name is the loopback "
                           "address {}; listen on 0.0.0.0, or correct /etc/hosts",
                           quote(listen), to_string(wanted->ip));
    return wanted;
}

Result<> LinkSet::bind(Address wanted, const LinkOptions &options)
{
    constexpr int most_ports_tried = 100;
    if (options.job_key.is_set()) {
        own_settings_ = std::make_unique<Settings>(worker_.runtime.settings);
        own_settings_->job_key = options.job_key;
    }
    is_network_only_ = options.is_network_only;
    const bool other_hosts =
        is_network_only_ || (options.is_address_named && !wanted.ip.is_loopback());
    is_any_port_ = wanted.port == 0;
    if (wanted.worker == WorkerId{})
        wanted.worker = WorkerId{worker_.runtime.random()};
    address_.worker = wanted.worker;
    for (int tried = 1;; ++tried) {
        if (is_any_port_)
            wanted.port = random_port();
        Result<> opened = open_links(wanted, other_hosts);
        if (opened)
            break;
        links_.clear();
        if (!is_any_port_ || opened.error().status != WEFT_ERR_ADDRESS_IN_USE ||
            tried == most_ports_tried)
            return opened;
    }

    if (is_network_only_ && links_.empty())
        return Error{WEFT_ERR_INVALID, "the worker is to use the network only, but no network link "
                                       "is named; add --vdev=weft_udp0"};

    std::optional<Ip> public_ip;
    bool serves_this_host = false;
    for (const std::unique_ptr<OpenLink> &open : links_) {
        const std::optional<Ip> ip = open->link->ip();
        serves_this_host |= !ip;
        if (ip && (!public_ip || ip == wanted.ip))
            public_ip = ip;
    }
    if (!is_local(wanted.ip) && public_ip != wanted.ip)
        return make_error(
            WEFT_ERR_INVALID,
            "cannot listen on {}: it is no address of this host; use one of its own, or 0.0.0.0",
            to_string(wanted.ip));
    address_ = wanted;
    if (wanted.ip.is_any()) {
        address_.ip = public_ip.value_or(Ip::loopback());
        address_.other_ips = ips_other_than(address_.ip);
    }
    address_.host = serves_this_host || is_local(address_.ip) ? worker_.runtime.host : HostId{};
    worker_log.info("listening on {}, NUMA node {}", to_string(address_), worker_.placement().node);
    return {};
}

PackedIps LinkSet::ips_other_than(const Ip &first) const
{
    PackedIps others;
    for (const std::unique_ptr<OpenLink> &open : links_)
        for (const Ip &ip : open->link->ips())
            if (ip != first)
                others.add(ip);
    return others;
}

Result<> LinkSet::open_links(const Address &wanted, bool other_hosts)
{
    for (const ConfiguredDevice &device : worker_.runtime.devices) {
        if (device.on_demand && !other_hosts)
            continue;
        WEFT_TRY(link_of(device, wanted, true));
    }
    return {};
}

Result<OpenLink *> LinkSet::open_link(const ConfiguredDevice &device, const Address &at,
                                      bool listens)
{
    auto open = std::make_unique<OpenLink>(worker_, device);
    open->listens = listens;
    const link::Setup &setup = open->setup.emplace(link::Setup{
        .events = *open,
        .address = {worker_.runtime.host, at.ip, at.port, EndpointIndex{}, false, address_.worker},
        .outbound_only = !listens,
        .settings = own_settings_ ? *own_settings_ : worker_.runtime.settings,
        .clock = *worker_.runtime.clock,
        .placement = worker_.placement(),
        .shared_pool = worker_.runtime.shared_pool,
        .shared_regions = &worker_.engine.regions.shared_regions,
        .registered = &worker_.engine.regions.registered,
        .launch_nodes = launch_nodes_,
        .bootstrap = device.bootstrap ? device.bootstrap->device.get() : nullptr,
        .falls_back = !device.base()->bootstrap_only,
        .partners = device.base()->partners,
        .is_any_port = is_any_port_,
        .is_only_link = worker_.runtime.devices.size() == 1});
    occupy_standard_streams(); // For the descriptors of DPDK's drivers, and of rdma-core.
    open->link = WEFT_TRY(device.device->open(setup));
    open->descriptors = open->link->descriptors();
    for (const int descriptor : open->descriptors)
        WEFT_TRY(worker_.sleep.watch(descriptor));
    return links_.emplace_back(std::move(open)).get();
}

Result<OpenLink *> LinkSet::link_of(const ConfiguredDevice &device, const Address &at, bool listens)
{
    for (const std::unique_ptr<OpenLink> &open : links_)
        if (open->device.base() == device.base())
            return &open->device == &device ? open.get() : nullptr;
    if (device.is_partner || skipped_drivers_.contains(device.driver))
        return nullptr;
    Result<OpenLink *> opened = open_link(device, at, listens);
    if (opened && is_network_only_ && &device != &loopback_ && !(*opened)->link->ip()) {
        links_.pop_back();
        skipped_drivers_[device.driver] = "the worker has WEFT_NETWORK_ONLY";
        return nullptr;
    }
    if (opened || !device.is_optional() || opened.error().status == WEFT_ERR_ADDRESS_IN_USE)
        return opened;
    worker_log.debug("no {} link: {}", device.driver, opened.error().message);
    skipped_drivers_[device.driver] = opened.error().message;
    return nullptr;
}

Address LinkSet::address(EndpointIndex context) const
{
    Address own = address_;
    own.context = context;
    return own;
}

Result<> LinkSet::listen(EndpointIndex context)
{
    auto next = links_.begin();
    ScopeGuard stop([&] {
        for (const std::unique_ptr<OpenLink> &earlier : std::span(links_.begin(), next))
            if (earlier->listens)
                earlier->link->stop_listening(context);
    });
    for (; next != links_.end(); ++next)
        if ((*next)->listens)
            WEFT_TRY((*next)->link->listen(context));
    stop.keep();
    return {};
}

void LinkSet::stop_listening(EndpointIndex context)
{
    for (const std::unique_ptr<OpenLink> &open : links_)
        if (open->listens)
            open->link->stop_listening(context);
}

Result<> LinkSet::check_destination(const Address &remote) const
{
    if (remote.ip.is_loopback() && remote.host.known() && remote.host != worker_.runtime.host)
        return make_error(
            WEFT_ERR_UNREACHABLE,
            "{} is a loopback address on another host or in another network namespace; have that "
            "side listen on 0.0.0.0, or on an address that this one can reach",
            to_string(remote));
    return {};
}

Result<OpenChannel> LinkSet::connect(EndpointIndex local, const Address &remote,
                                     const ConfiguredDevice *passed)
{
    const Result<> routable = check_destination(remote);
    const bool to_self = worker_.runtime.peers.same(remote, address(local));
    std::string reasons;
    std::string refusals; // Those of them that are about this peer.
    for (const ConfiguredDevice &device :
         to_self ? std::span(&loopback_, 1) : worker_.runtime.devices) {
        if ((!routable && device.on_demand) || (passed && &device <= passed))
            continue;
        // If it is not open yet, the user did not ask to be reached from other hosts.
        OpenLink *const open =
            WEFT_TRY(link_of(device, {.host = {}, .ip = {}, .port = address_.port}, false));
        if (const auto skipped = skipped_drivers_.find(device.driver);
            skipped != skipped_drivers_.end())
            add_reason(reasons, device.driver, skipped->second);
        if (!open || (!routable && open->link->ip()))
            continue;
        Result<link::ChannelPtr> channel = open->link->connect(local, remote);
        if (channel) {
            if_memory_allows([&] {
                worker_log.debug("{} is reached over {}{}{}", to_string(remote), device.driver,
                                 reasons.empty() ? "" : "; ", reasons);
            });
            return OpenChannel{std::move(*channel), &device, keep_reason(std::move(reasons))};
        }
        if (channel.error().status != WEFT_ERR_UNREACHABLE)
            return channel.error();
        add_reason(reasons, device.driver, channel.error().message);
        add_reason(refusals, device.driver, channel.error().message);
    }
    WEFT_TRY(routable);
    return make_error(WEFT_ERR_UNREACHABLE, "no link leads to {}; {}", to_string(remote), refusals);
}

const char *LinkSet::keep_reason(std::string reason) noexcept
{
    constexpr std::size_t most_kept = 256;
    const char *kept = "there is no room to keep the reason; see --log-level=weft.*:debug";
    if (reasons_.size() < most_kept || reasons_.contains(reason))
        if_memory_allows([&] { kept = reasons_.insert(std::move(reason)).first->c_str(); });
    return kept;
}

const char *LinkSet::why_accepted()
{
    std::string reasons = "the peer chose the link";
    for (const auto &[driver, why] : skipped_drivers_)
        add_reason(reasons, driver, why);
    return keep_reason(std::move(reasons));
}

void LinkSet::deliver_datagrams(EndpointIndex local, link::DatagramSink *sink) const
{
    for (const std::unique_ptr<OpenLink> &open : links_)
        if (link::DatagramPort *port = open->link->datagrams())
            port->deliver_to(local, sink);
}

Result<link::DatagramPort *> LinkSet::datagram_port(EndpointIndex local, const Address &remote)
{
    if (worker_.runtime.peers.same(remote, address(local)) || !check_destination(remote))
        return nullptr;
    for (const ConfiguredDevice &device : worker_.runtime.devices) {
        OpenLink *const open =
            WEFT_TRY(link_of(device, {.host = {}, .ip = {}, .port = address_.port}, false));
        if (!open)
            continue;
        link::Link &link = *open->link;
        link::DatagramPort *port = link.datagrams();
        if (port ? leads_to(*port, remote) : link.ip() || remote.host == worker_.runtime.host)
            return port;
    }
    return nullptr; // Connecting says why no link leads there.
}

std::size_t LinkSet::input(std::span<rte_mbuf *> packets) const
{
    for (const std::unique_ptr<OpenLink> &open : links_)
        packets = packets.first(open->link->input(packets));
    return packets.size();
}

bool LinkSet::needs_input() const
{
    return std::ranges::any_of(links_,
                               [](const auto &open) { return open->link->is_input_driven(); });
}

bool LinkSet::is_quiescent() const
{
    return std::ranges::all_of(links_, [](const auto &open) { return open->link->is_quiescent(); });
}

} // namespace weft::core
