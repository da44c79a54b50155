// SPDX-License-Identifier: BSD-3-Clause
#include "net/path_monitor.hpp"

#include "runtime/log.hpp"

namespace weft::net {
namespace {

using namespace std::chrono_literals;
using wire::PacketType;

// A shorter silence is too often a late ack.
constexpr Duration least_doubt = 500us;
// A path comes back only if all of these are answered, which one that loses half seldom manages.
constexpr std::uint8_t trial_checks = 8;
constexpr float unbearable_loss = 0.3F;
constexpr float bearable_loss = 0.1F;
constexpr std::uint32_t collapsed_window = 16;
constexpr unsigned misses_to_suspect = 2;
constexpr unsigned misses_to_down = 4;
// The first echoes may have waited for a busy peer, and make a path seem longer than it is.
constexpr unsigned quick_checks = 6;
// A path that took more checks than this to come back may be another route by now.
constexpr unsigned checks_to_forget = 2;

Duration check_interval(const Path &path, Instant now)
{
    const Health &health = path.health;
    const Duration soon = std::max<Duration>(50ms, 2 * path.recovery.round_trip.probe_timeout());
    if (path.is_up())
        return health.checks < quick_checks || health.answered_at < health.checked_at ? soon : 1s;
    const Duration most = health.state == PathState::probing ? 4s : 1s;
    return std::max(soon, std::min((now - health.since) / 8, most));
}

} // namespace

void PathMonitor::set_state(Path &path, PathState state, Instant now)
{
    Health &health = path.health;
    health.state = state;
    health.since = now;
    health.checks = health.echoes_owed = 0;
    if (state != PathState::up)
        path.give_back();
    session_.paths.on_state_changed();
}

void PathMonitor::open(Path &path, const FourTuple &tuple, std::size_t longest, Instant now)
{
    session_.point(path, tuple);
    path.max_datagram = static_cast<std::uint16_t>(std::min(longest, max_datagram));
    path.health = {};
    path.peers_reset_token.reset();
    path.move.reset();
    set_state(path, PathState::probing, now);
    check(path, now);
}

void PathMonitor::retire(Path &path, Instant now)
{
    set_state(path, PathState::unused, now);
    path.arrivals.on_acknowledged();
}

void PathMonitor::check(Path &path, Instant now)
{
    Health &health = path.health;
    health.checked_at = now;
    health.checks = static_cast<std::uint8_t>(std::min(health.checks + 1, UINT8_MAX));
    health.echoes_owed = 0;
    // Some paths drop all that has an ECN codepoint.
    if (health.state == PathState::probing)
        path.tuple.ecn = health.checks % 4 != 0;
    const Duration timeout =
        std::max<Duration>(session_.paths.current().recovery.round_trip.probe_timeout(), 1ms);
    path.timers.check_at = health.state == PathState::probing && health.checks < quick_checks
                               ? now + backed_off(timeout, health.checks, 1s)
                               : Instant::max();
    transmitter_.send_check(path, path.tuple, PacketType::check, {.sent_at = stamp(now)});
}

void PathMonitor::ask_all(Instant now)
{
    for (Path &path : session_.paths.all()) {
        if (path.is_up())
            transmitter_.send_probe(path);
        else if (path.health.state != PathState::unused &&
                 now >= path.health.checked_at + check_interval(path, now))
            check(path, now);
    }
}

void PathMonitor::announce_ips(Instant now)
{
    const std::uint32_t version = session_.link.ports.ip_version();
    if (session_.has_joined || version == announced_version)
        return;
    for (Path &path : session_.paths.all())
        if (path.is_up())
            transmitter_.send_check(path, path.tuple, PacketType::check,
                                    {.sent_at = stamp(now), .ip_version = version});
}

// A copy of a packet can come from anywhere, so nothing but a check goes there until that is
// answered (RFC 9000, section 9.3).
void PathMonitor::on_other_address(Path &path, const FourTuple &from, Instant now)
{
    if (!path.move || !path.move->to.has_same_remote(from) || path.move->to.local != from.local) {
        path.move = Move{from, now};
        path.moves = static_cast<std::uint8_t>(path.moves % UINT8_MAX + 1);
    } else if (now < path.move->checked_at + path.recovery.round_trip.probe_timeout()) {
        return;
    }
    path.move->checked_at = now;
    path.move->to.single_datagrams = path.tuple.single_datagrams;
    transmitter_.send_check(path, path.move->to, PacketType::check,
                            {.sent_at = stamp(now), .move = path.moves});
}

void PathMonitor::finish_move(Path &path, const FourTuple &to, const wire::PathCheck &peers,
                              Instant now)
{
    // Another port alone is a NAT's new mapping, on the same route.
    const bool is_other_route = to.remote != path.tuple.remote;
    const bool is_other_port = to.via != path.tuple.via;
    session_.point(path, to);
    path.give_back();
    path.recovery.flows = {};
    if (is_other_port) {
        path.max_datagram = max_datagram;
        path.start(peers.max_datagram, peers.queue_depth, now);
        session_.paths.on_state_changed();
    } else if (is_other_route) {
        path.restart_congestion(now);
        if (!path.is_stream)
            path.mtu.doubt();
    }
}

void PathMonitor::take_description(Path &path, const wire::PathCheck &peers, Instant now)
{
    if (path.health.state == PathState::probing)
        path.start(peers.max_datagram, peers.queue_depth, now);
    path.tuple.single_datagrams = peers.single_datagrams != 0;
    path.peers_reset_token = peers.reset_token;
}

void PathMonitor::on_check(Path &path, const wire::PathCheck &check, const FourTuple &from,
                           Instant now)
{
    take_description(path, check, now);
    FourTuple back = check.flow != 0 ? path.tuple : from;
    back.single_datagrams = path.tuple.single_datagrams;
    transmitter_.send_check(path, back, PacketType::echo, check);
    // The peer has a use for it, and so this side may have one too.
    if (!path.is_up() && path.health.echoes_owed == 0 &&
        now >= path.health.checked_at + 2 * path.recovery.round_trip.probe_timeout() + 50ms)
        this->check(path, now);
}

void PathMonitor::on_echo(Path &path, const wire::PathCheck &echo, Instant now)
{
    if (echo.sent_at > stamp(now) || echo.flow >= source_ports)
        return;
    const Instant sent_at{Duration(echo.sent_at)};
    announced_version = std::max(announced_version, echo.ip_version);
    if (echo.flow != 0)
        return path.recovery.flows.on_passed(echo.flow);
    if (echo.move != 0) {
        if (!path.move || echo.move != path.moves)
            return;
        const FourTuple to = path.move->to;
        path.move.reset();
        finish_move(path, to, echo, now);
    }
    if (sent_at < path.health.since && !path.is_up())
        return;
    take_description(path, echo, now);
    path.recovery.add_round_trip(now - sent_at);
    path.health.misses = 0;
    if (path.health.state == PathState::probing)
        bring_up(path, now);
    else if (!path.is_up() && sent_at >= path.health.checked_at)
        continue_trial(path, now);
    if (path.is_up() && path.health.checks < quick_checks / 2 && session_.paths.has_several() &&
        sent_at == path.health.checked_at)
        check(path, now);
}

void PathMonitor::continue_trial(Path &path, Instant now)
{
    Health &health = path.health;
    if (health.echoes_owed == 0) {
        health.echoes_owed = trial_checks;
        health.checked_at = now;
        for (unsigned count = 0; count < trial_checks; ++count)
            transmitter_.send_check(path, path.tuple, PacketType::check, {.sent_at = stamp(now)});
    } else if (--health.echoes_owed == 0) {
        bring_up(path, now);
    }
}

void PathMonitor::bring_up(Path &path, Instant now)
{
    if (path.health.state != PathState::probing &&
        (path.health.state == PathState::down || path.health.checks > checks_to_forget)) {
        path.restart_congestion(now);
        path.recovery.add_round_trip(path.recovery.round_trip.latest());
    }
    path.recovery.congestion.forget_losses();
    path.timers.check_at = Instant::max();
    set_state(path, PathState::up, now);
    transmitter_.probe_mtu(path);
}

Path *PathMonitor::witness(const Path &against, Instant since) const
{
    Path *found = nullptr;
    for (Path &path : session_.paths.all())
        if (&path != &against && path.health.answered_at > since &&
            path.health.state != PathState::probing && path.health.state != PathState::unused &&
            (!found || path.is_up()))
            found = &path;
    return found;
}

// A path that loses much is better than one that is silent.
void PathMonitor::suspend(Path &path, Path &successor, Instant now)
{
    if (!successor.is_up())
        bring_up(successor, now);
    if (path.is_stream && !successor.is_stream)
        return retire(path, now);
    set_state(path, PathState::suspect, now);
    check(path, now);
}

void PathMonitor::on_receipt(Path &path, Instant now)
{
    if (!path.is_up())
        return;
    transmitter_.probe_mtu(path);
    session_.paths.rest_if_outclassed(path, now);
    // One overflow of a queue may lose as much, but does not bring the window down so far.
    if (const Congestion &congestion = path.recovery.congestion;
        congestion.loss_rate() < unbearable_loss || congestion.window() > collapsed_window)
        [[likely]]
        return;
    const auto is_better = [&](const Path &other) {
        return other.is_up() && !other.is_stream && other.timers.probes == 0 &&
               other.recovery.congestion.loss_rate() < bearable_loss;
    };
    if (Path *better = session_.paths.find_if(is_better))
        suspend(path, *better, now);
}

void PathMonitor::on_overdue(Path &path, Instant now)
{
    Health &health = path.health;
    const Buffer *oldest = path.recovery.oldest();
    if (!oldest || now < std::max(oldest->sent_at, health.answered_at) + least_doubt)
        return;
    if (health.doubted_at <= health.answered_at)
        health.doubted_at = now;
    if (Path *successor = witness(path, health.doubted_at))
        return suspend(path, *successor, now);
    for (Path &other : session_.paths.all()) {
        if (other.is_up() && &other != &path && other.timers.probes == 0)
            transmitter_.send_probe(other);
        else if (!other.is_up() && other.health.state != PathState::unused &&
                 now >=
                     other.health.checked_at + 50ms + 2 * other.recovery.round_trip.probe_timeout())
            check_again(other, now);
    }
}

void PathMonitor::review(bool is_active, Instant now)
{
    std::size_t busy_paths = 0;
    for (Path &path : session_.paths.all()) {
        Health &health = path.health;
        const std::uint64_t answered = path.recovery.largest_acked();
        const bool is_silent =
            std::exchange(health.answered, answered) == answered && answered < health.asked;
        health.silent_rounds = static_cast<std::uint8_t>(
            is_silent ? std::min(health.silent_rounds + 1, UINT8_MAX) : 0);
        busy_paths += path.recovery.in_flight() != 0 ? 1U : 0U;
        if (DelayModel &delay = path.recovery.delay;
            now > std::max(delay.sampled_at(), path.rests_until) + 100ms)
            delay.fade();
        // The peer closes its stream when it finds that a path is back, whether or not this side
        // has.
        const bool is_urgent =
            health.state == PathState::suspect ||
            (health.state == PathState::down && session_.paths.current().is_stream);
        if (session_.paths.has_several() && health.state != PathState::unused &&
            (is_active || is_urgent))
            check_if_due(path, now);
    }
    for (Path &path : session_.paths.all())
        path.recovery.congestion.share_among(busy_paths);
}

void PathMonitor::check_if_due(Path &path, Instant now)
{
    if (now >= path.health.checked_at + check_interval(path, now))
        check_again(path, now);
}

// Each new check puts the next one off, so each must count the miss of the last.
void PathMonitor::check_again(Path &path, Instant now)
{
    Health &health = path.health;
    if (health.answered_at >= health.checked_at) {
        health.misses = 0;
    } else if (path.is_live()) {
        Path *other = witness(path, health.checked_at);
        if (other && ++health.misses >= misses_to_suspect && path.is_up())
            return suspend(path, *other, now);
        if (other && health.misses >= misses_to_down) {
            set_state(path, PathState::down, now);
            warn_of_loss(path);
        }
        for (Path &each : session_.paths.all())
            if (each.is_up() && &each != &path)
                transmitter_.send_probe(each);
    }
    check(path, now);
}

void PathMonitor::warn_of_loss(const Path &path) const
{
    static const Log log("net");
    LinkState &link = session_.link;
    if (link.path_warnings.allows(link.clock.now()))
        if_memory_allows([&] {
            log.warning(
                "lost the {} path from {} to {}; traffic goes on over another, but check that link",
                link.ports.of(path.tuple).traits.driver, to_string(link.ports.local_ip(path.tuple)),
                to_string(remote_end(path)));
        });
}

const char *name_of(PathState state)
{
    constexpr std::array names = {"probing", "up", "suspect", "down", "unused"};
    return names[static_cast<std::size_t>(state)];
}

Address local_end(const PortSet &ports, const Path &path)
{
    return {.host = {}, .ip = ports.local_ip(path.tuple), .port = ports.of(path.tuple).traits.port};
}

Address remote_end(const Path &path)
{
    return {.host = {}, .ip = path.tuple.remote, .port = path.tuple.port};
}

} // namespace weft::net
