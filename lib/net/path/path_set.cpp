// SPDX-License-Identifier: BSD-3-Clause
#include "net/path/path_set.hpp"

namespace weft::net {
namespace {

// A smaller gain is not worth a system call more, nor packets out of order.
constexpr Seconds least_gain = std::chrono::microseconds(20);
// Delays are estimates, and a mistake on a slow path costs more than its help is worth.
constexpr double caution = 1.25;

/// When the ack of a path's next packets would come.
struct Forecast {
    Path *path = nullptr;
    Seconds start = Seconds::max(); ///< For what it has in flight already.
    Seconds per_packet{};

    Seconds first() const { return start + per_packet; }
};

Seconds base_of(const Path &path)
{
    const Duration base = path.recovery.congestion.model().base();
    return base == Duration::max() ? path.recovery.round_trip.smoothed() : base;
}

Forecast forecast(Path &path, bool is_current, Instant now)
{
    const LossRecovery &recovery = path.recovery;
    const Seconds per_packet = recovery.delay.per_packet() * (is_current ? 1 : caution);
    const Seconds base = base_of(path);
    const Seconds waited = recovery.oldest() ? now - recovery.oldest()->sent_at : Duration{};
    // While the current path is idle, only a clear gain takes its traffic away.
    const Seconds bonus =
        is_current && recovery.in_flight() == 0 ? least_gain + base / 8 : Seconds{};
    return {&path, std::max(base + per_packet * recovery.in_flight(), waited) - bonus, per_packet};
}

} // namespace

void PathSet::on_state_changed()
{
    uses_streams_ = !find_if([](const Path &path) { return path.is_up() && !path.is_stream; });
    if (Path *usable = find_if([this](const Path &path) { return carries_data(path); });
        usable && !carries_data(*current_))
        current_ = usable;
    has_choice_ =
        find_if([this](const Path &path) { return carries_data(path) && &path != current_; });
}

// "Earliest delivery path first". The receiver passes data on in order, so a path gets a packet
// only if its best rival would not have delivered all that waits by then.
PathSet::Choice PathSet::choose(std::size_t waiting, bool more_follows, std::size_t length,
                                Instant now)
{
    length = std::min(length, widest());
    const auto suits = [&](const Path &path) {
        return carries_data(path) && path.mtu.size() >= length;
    };
    const auto is_spared = [&](const Path &path) {
        return now < path.rests_until && find_if([&](const Path &other) {
                   return suits(other) && other.recovery.room() != 0 &&
                          other.recovery.delay.per_packet() < path.recovery.delay.per_packet();
               });
    };
    Forecast best;
    Forecast rival;
    for (Path &path : all()) {
        if (!suits(path) || is_spared(path))
            continue;
        Forecast each = forecast(path, &path == current_, now);
        if (path.is_blocked(now)) {
            // Its window, and not a queue, may be what limits it.
            each.per_packet =
                std::max(each.per_packet, Seconds(path.recovery.round_trip.smoothed()) /
                                              path.recovery.congestion.window());
        } else if (each.first() < best.first()) {
            std::swap(each, best);
        }
        rival = each.first() < rival.first() ? each : rival;
    }
    if (!best.path)
        return {};
    auto packets = static_cast<double>(waiting);
    if (rival.path) {
        // If more waits than it can see, a path that is nearly as good is worth a little lateness.
        const bool is_behind = rival.path->is_blocked(now);
        const double likeness = std::min(rival.per_packet / best.per_packet, 1.0);
        const Seconds slack = !is_behind     ? least_gain
                              : more_follows ? base_of(*rival.path) / 2 * likeness
                                             : Seconds{};
        packets =
            std::min(packets, (rival.first() + rival.per_packet * packets + slack - best.start) /
                                  (best.per_packet + rival.per_packet));
    }
    if (packets < 1)
        return {};
    if (current_->recovery.in_flight() == 0 ||
        best.per_packet < current_->recovery.delay.per_packet() / 2)
        current_ = best.path;
    return {best.path, static_cast<std::size_t>(packets)};
}

// A token bucket makes a slow link seem better than it is, and the more so the longer it makes a
// transfer take. So one that can add little is tried seldom.
void PathSet::rest_if_outclassed(Path &path, Instant now) const
{
    using namespace std::chrono_literals;
    constexpr double most_slower = 2.5;
    const Seconds own = path.recovery.delay.per_packet();
    const auto outclasses = [&](const Path &other) {
        const DelayModel &delay = other.recovery.delay;
        return carries_data(other) && own > most_slower * delay.per_packet() + least_gain &&
               base_of(path) + own >= base_of(other) &&
               now < delay.sampled_at() + 2 * path.recovery.round_trip.recent();
    };
    if (now < path.rests_until || path.recovery.delay.sampled_at() != now || !find_if(outclasses))
        return;
    path.rests = now > path.rests_until + 10s ? 0 : path.rests + 1;
    path.rests_until = now + backed_off(100ms, path.rests, 4s);
}

std::size_t PathSet::widest() const
{
    std::size_t size = min_datagram;
    for (const Path &path : all())
        size = std::max(size, carries_data(path) ? path.mtu.size() : 0);
    return size;
}

// IPv6 or a tunnel should not keep a path from bulk data, but jumbo frames are worth more than
// that.
std::size_t PathSet::common_size() const
{
    const std::size_t most = widest();
    std::size_t size = most;
    for (const Path &path : all())
        if (carries_data(path) && path.mtu.size() >= most * 4 / 5)
            size = std::min(size, path.mtu.size());
    return size;
}

std::uint32_t PathSet::in_flight() const
{
    std::uint32_t packets = 0;
    for (const Path &path : all())
        packets += path.recovery.in_flight();
    return packets;
}

} // namespace weft::net
