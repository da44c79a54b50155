// SPDX-License-Identifier: BSD-3-Clause
#include "net/port_set.hpp"

#include "runtime/log.hpp"

#include <climits>
#include <cstdint>

namespace weft::net {
namespace {

// Longer than the time between two calls of keep().
constexpr Duration idle_before_dozing = std::chrono::milliseconds(500);

// The interface at which a peer sees this side may always list this many addresses.
constexpr std::size_t usual_share = 4;

/// Lists `first` and the others of its interface, and then up to `share` addresses of each other
/// interface. False if they do not all fit.
bool fill_ip_list(wire::IpList &list, const std::vector<LocalIp> &ips, const Ip &first,
                  std::size_t share)
{
    const auto home = std::ranges::find(ips, first, &LocalIp::ip);
    const unsigned home_interface = home == ips.end() ? UINT_MAX : home->interface;
    list = {.count = 1, .ips = {first}};
    unsigned last_interface = home_interface;
    std::size_t run = 1;
    for (const bool is_home : {true, false}) {
        for (const LocalIp &each : ips) {
            if (each.ip == first || (each.interface == home_interface) != is_home)
                continue;
            run = std::exchange(last_interface, each.interface) == each.interface ? run + 1 : 1;
            if (run > (is_home ? std::max(share, usual_share) : share))
                continue;
            if (list.count == wire::IpList::capacity)
                return false;
            list.same_interface |= static_cast<std::uint16_t>(run > 1 ? 1U << list.count : 0);
            list.ips[list.count++] = each.ip;
        }
    }
    return true;
}

} // namespace

PortSet::PortSet(std::vector<std::unique_ptr<Port>> ports, Buffers &buffers, Counters &counters)
{
    for (std::unique_ptr<Port> &port : ports)
        ports_.push_back(std::make_unique<PortIo>(std::move(port), buffers, counters));
}

std::size_t PortSet::receive(std::span<Arrival> burst, bool expects_datagrams)
{
    std::size_t count = 0;
    std::size_t via = first_read_;
    for (std::size_t left = ports_.size(); left > 0 && count < burst.size(); --left) {
        if (PortIo &io = *ports_[via]; !io.dozes) {
            const std::span came = burst.subspan(count, io.receive(burst.subspan(count)));
            for (Arrival &arrival : came)
                arrival.path.via = static_cast<std::uint8_t>(via);
            count += came.size();
            io.dozes = io.idle_for > idle_before_dozing &&
                       (io.traits.is_stream || !expects_datagrams) && came.empty() &&
                       io.traits.is_socket && io.is_drained();
        }
        via = via + 1 == ports_.size() ? 0 : via + 1;
    }
    first_read_ = count == burst.size() ? via : 0;
    return count;
}

void PortSet::note_overflows(Instant now)
{
    for (const std::unique_ptr<PortIo> &io : ports_)
        if (!io->dozes && io->port->overflows() != io->overflows) [[unlikely]] {
            io->overflows = io->port->overflows();
            io->overflowed_at = now;
        }
}

std::size_t PortSet::input(std::span<rte_mbuf *> packets) const
{
    for (const std::unique_ptr<PortIo> &io : ports_)
        packets = packets.first(io->port->input(packets));
    return packets.size();
}

bool PortSet::is_drained() const
{
    return std::ranges::all_of(ports_, [](const auto &io) { return io->is_drained(); });
}

bool PortSet::arm(Instant now)
{
    bool are_signalled = true;
    for (const std::unique_ptr<PortIo> &io : ports_) {
        io->dozes = false;
        are_signalled &= io->port->arm(now) && io->traits.descriptor >= 0;
    }
    return are_signalled;
}

bool PortSet::release_tails(bool is_forced) const
{
    const auto keeps_some = [&](const auto &io) { return !io->port->release_tails(is_forced); };
    return std::ranges::count_if(ports_, keeps_some) == 0;
}

void PortSet::tick(Instant now)
{
    // A longer gap means that the worker was away, and kept no path either.
    const Duration polled =
        std::min<Duration>(now - std::exchange(ticked_at_, now), idle_before_dozing / 5);
    for (const std::unique_ptr<PortIo> &io : ports_) {
        io->idle_for += polled;
        io->dozes = false;
        io->port->tick(now);
    }
}

void PortSet::refresh()
{
    for (const std::unique_ptr<PortIo> &io : ports_)
        is_stale_ |= io->port->has_changed();
    if (!is_stale_)
        return;
    std::vector<LocalIp> all;
    std::set<Ip> own;
    for (unsigned via = 0; via < ports_.size(); ++via)
        for (const LocalIp &each : ports_[via]->port->ips())
            if (own.insert(each.ip).second)
                all.push_back({each.ip, each.interface << 8 | via});
    if (all.size() > wire::IpList::capacity && ips_.size() <= wire::IpList::capacity)
        Log("net").info("this host has {} addresses, and peers are told at most {}; to choose "
                        "among its interfaces, give iface",
                        all.size(), wire::IpList::capacity);
    ip_version_ += all == ips_ ? 0U : 1U;
    ips_ = std::move(all);
    own_ips_ = std::move(own);
    ++changes_;
    is_stale_ = false;
}

// Each interface is worth a path, and its further addresses are only spares. So those give way.
wire::IpList PortSet::ip_list(const Ip &first) const
{
    wire::IpList list;
    for (const std::size_t share : {SIZE_MAX, usual_share, 2UL, 1UL})
        if (fill_ip_list(list, ips_, first, share))
            break;
    return list;
}

} // namespace weft::net
