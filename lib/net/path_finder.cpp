// SPDX-License-Identifier: BSD-3-Clause
#include "net/path_finder.hpp"

#include "runtime/log.hpp"

namespace weft::net {
namespace {

// In rounds of review. A peer that computes is silent too, and a stream costs both a descriptor.
constexpr unsigned silence_for_other_address = 2;
constexpr unsigned silence_for_streams = 10;
// A path lasts as its connection does, so neither kind may take the other's places.
constexpr int most_datagram_paths = 12;
constexpr int most_stream_paths = 4;
static_assert(most_datagram_paths + most_stream_paths == wire::max_paths);

bool is_troubled(const Path &path)
{
    const Health &health = path.health;
    return health.state > PathState::up || health.is_closed ||
           health.silent_rounds >= silence_for_other_address;
}

FourTuple tuple_for(const PortIo &io, std::uint8_t via, const Ip &ip, std::uint16_t port,
                    const Route &route)
{
    return {
        .remote = ip, .local = route.local, .port = port, .via = via, .dials = io.traits.is_stream};
}

/// Another host may have one of this host's addresses too, as on a docker0.
std::vector<Ip> ips_to_try(const LinkState &link, const Address &remote)
{
    if (remote.other_ips.empty() || remote.host == link.host)
        return {remote.ip};
    std::vector<Ip> ips = remote.other_ips.all();
    ips.insert(ips.begin(), remote.ip);
    std::erase_if(ips, [&](const Ip &ip) { return link.ports.is_own(ip); });
    return ips.empty() ? std::vector{remote.ip} : ips;
}

} // namespace

Result<std::vector<Contact>> find_contacts(LinkState &link, const Address &remote, Contacts wanted)
{
    link.ports.refresh();
    const std::vector<Ip> ips = ips_to_try(link, remote);
    std::vector<Contact> direct;
    std::vector<Contact> detours;
    Error refusal{WEFT_ERR_UNREACHABLE, {}};
    for (std::uint8_t via = 0; via < link.ports.size(); ++via) {
        const PortIo &io = link.ports[via];
        for (const Ip &named : ips) {
            const Ip ip = io.destination(named);
            const Result<Route> route = io.route(ip, remote.port);
            if (!route && named == ips.front() &&
                refusal.message.find(route.error().message) == std::string::npos)
                refusal.message += (via == 0 ? "" : fmt::format("; {}: ", io.traits.driver)) +
                                   route.error().message;
            if (!route)
                continue;
            (route->is_direct ? direct : detours)
                .push_back({tuple_for(io, via, ip, remote.port, *route), route->longest});
            if (wanted == Contacts::best && route->is_direct)
                return direct;
        }
    }
    if (direct.empty() && detours.empty())
        return refusal;
    return direct.empty() ? detours : direct;
}

void PathFinder::start(const wire::Offer &peer, const FourTuple &first, std::uint16_t port)
{
    peers_features_ = peer.features;
    peers_port_ = port;
    dialled_ = {first.remote, first.port, 0};
    list(peer.ips);
}

void PathFinder::on_new_ips(const wire::IpList &ips, std::uint32_t version)
{
    if (!session_.has_joined || version <= peers_ip_version_)
        return;
    list(ips);
    peers_ip_version_ = version;
}

// A dialled address that the peer does not list is forwarded to the first that it does.
void PathFinder::list(const wire::IpList &ips)
{
    std::vector<Candidate> listed;
    if (dialled_.port != peers_port_ || std::ranges::count(ips.all(), dialled_.ip) == 0)
        listed.push_back(dialled_);
    std::uint8_t interface = 0;
    for (unsigned at = 0; at < ips.count; ++at) {
        if (at != 0 && (ips.same_interface >> at & 1) == 0)
            ++interface;
        const Ip &ip = ips.ips[at];
        if ((ip == dialled_.ip && peers_port_ == dialled_.port) ||
            (!ip.is_any() && !session_.link.ports.is_own(ip)))
            listed.push_back({ip, peers_port_, interface});
    }
    candidates_ = std::move(listed);
    troubles_.reset();
}

void PathFinder::review(Instant now)
{
    const PortSet &ports = session_.link.ports;
    if (changes_ != ports.changes()) {
        follow_routes(now);
        changes_ = ports.changes();
        troubles_.reset();
    }
    if (!session_.has_joined)
        return;
    const bool with_streams = needs_streams();
    std::uint32_t troubles = with_streams ? 1U << wire::max_paths : 0;
    for (Path &path : session_.paths.all()) {
        if (path.is_stream && !with_streams && path.health.state != PathState::unused)
            monitor_.retire(path, now);
        troubles |= is_troubled(path) ? 1U << path.id : 0;
    }
    if (troubles_ == troubles)
        return;
    for (std::uint8_t via = 0; via < ports.size(); ++via) {
        const bool is_wanted =
            ports[via].traits.is_stream
                ? with_streams && (peers_features_ & wire::Offer::takes_streams) != 0
                : (peers_features_ & wire::Offer::only_streams) == 0;
        for (auto begin = candidates_.begin(); is_wanted && begin != candidates_.end();) {
            const auto end = std::find_if(begin, candidates_.end(), [&](const Candidate &each) {
                return each.interface != begin->interface;
            });
            cover(via, {begin, end}, now);
            if (!troubles_)
                cover_from_other_interfaces(via, *begin, now);
            begin = end;
        }
    }
    troubles_ = troubles;
}

// The peer takes packets from another address for a move.
void PathFinder::follow_routes(Instant now)
{
    const PortSet &ports = session_.link.ports;
    for (Path &path : session_.paths.all()) {
        FourTuple &tuple = path.tuple;
        if (path.health.state == PathState::unused || path.is_stream)
            continue;
        const bool has_lost_ip = !tuple.local.is_any() && !ports.is_own(tuple.local);
        if (!path.is_pinned && (has_lost_ip || session_.has_joined)) {
            const Result<Route> route = ports.of(tuple).route(tuple.remote, tuple.port);
            if (route && route->is_direct && !route->local.is_any() &&
                std::exchange(tuple.local, route->local) != route->local)
                monitor_.check(path, now);
        }
        if (!path.is_up())
            monitor_.check(path, now);
    }
}

bool PathFinder::needs_streams() const
{
    return !session_.paths.find_if([this](const Path &path) {
        const Health &health = path.health;
        // Nothing stands between two workers of one host.
        return !path.is_stream && path.is_up() &&
               (session_.link.ports.is_own(path.tuple.remote) ||
                (!health.is_closed && health.silent_rounds < silence_for_streams));
    });
}

void PathFinder::cover(std::uint8_t via, std::span<const Candidate> interface, Instant now)
{
    for (const Candidate &candidate : interface)
        if (const Path *path = path_to(via, candidate); path && !is_troubled(*path))
            return;
    const PortIo &io = session_.link.ports[via];
    for (const Candidate &candidate : interface) {
        Path *path = path_to(via, candidate);
        if (path && path->health.state != PathState::unused)
            continue;
        const Result<Route> route = io.route(candidate.ip, candidate.port);
        if (!route || !route->is_direct)
            continue;
        const FourTuple tuple = tuple_for(io, via, candidate.ip, candidate.port, *route);
        path = path ? path : spare_path(tuple);
        if (path) {
            path->is_pinned = false;
            monitor_.open(*path, tuple, route->longest, now);
        }
        return;
    }
}

void PathFinder::cover_from_other_interfaces(std::uint8_t via, const Candidate &candidate,
                                             Instant now)
{
    const PortIo &io = session_.link.ports[via];
    if (session_.link.ports.is_own(candidate.ip))
        return;
    for (const Route &route : io.port->other_routes(candidate.ip)) {
        const FourTuple tuple = tuple_for(io, via, candidate.ip, candidate.port, route);
        const auto is_the_same = [&](const Path &path) {
            return path.tuple.has_same_remote(tuple) && path.tuple.local == tuple.local;
        };
        if (Path *path = session_.paths.find_if(is_the_same) ? nullptr : spare_path(tuple)) {
            path->is_pinned = true;
            monitor_.open(*path, tuple, route.longest, now);
        }
    }
}

Path *PathFinder::path_to(std::uint8_t via, const Candidate &candidate) const
{
    return session_.paths.find_if([&](const Path &path) {
        return !path.is_pinned &&
               path.tuple.has_same_remote(
                   {.remote = candidate.ip, .local = {}, .port = candidate.port, .via = via});
    });
}

Path *PathFinder::spare_path(const FourTuple &tuple)
{
    PathSet &paths = session_.paths;
    Path *abandoned = paths.find_if([&](const Path &path) {
        return !path.is_live() && path.tuple.via == tuple.via &&
               std::ranges::count(candidates_, path.tuple.remote, &Candidate::ip) == 0;
    });
    if (abandoned)
        return abandoned;
    const auto of_its_kind = std::ranges::count(paths.all(), tuple.dials, &Path::is_stream);
    if (paths.size() < wire::max_paths &&
        of_its_kind < (tuple.dials ? most_stream_paths : most_datagram_paths))
        return &paths.add(static_cast<std::uint8_t>(paths.size()), tuple);
    if (!std::exchange(has_logged_limit_, true))
        Log("net").info("no path to {} is opened: a peer gets at most {}, and {} more for TCP; to "
                        "choose among its interfaces, give it iface",
                        to_string(tuple.remote), most_datagram_paths, most_stream_paths);
    return nullptr;
}

} // namespace weft::net
