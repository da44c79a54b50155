// SPDX-License-Identifier: BSD-3-Clause
// The ports of one link, which may be of several drivers, and their addresses.
#pragma once

#include "net/port_io.hpp"

#include <ranges>
#include <set>

namespace weft::net {

class PortSet {
public:
    PortSet(std::vector<std::unique_ptr<Port>> ports, Buffers &buffers, Counters &counters);

    std::uint8_t size() const { return static_cast<std::uint8_t>(ports_.size()); }
    PortIo &operator[](std::size_t via) const { return *ports_[via]; }
    PortIo &of(const FourTuple &tuple) const { return *ports_[tuple.via]; }
    /// Whether any port has that trait.
    bool any(bool Port::Traits::*trait, bool value = true) const
    {
        return std::ranges::any_of(ports_,
                                   [&](const auto &io) { return io->traits.*trait == value; });
    }
    /// The port number that peers are told.
    std::uint16_t number() const { return ports_.front()->traits.port; }
    Ip local_ip(const FourTuple &tuple) const { return of(tuple).local_ip(tuple); }

    /// As Port::receive, from each port that does not doze.
    std::size_t receive(std::span<Arrival> burst, bool expects_datagrams);
    void note_overflows(Instant now);
    std::size_t input(std::span<rte_mbuf *> packets) const;
    bool is_drained() const;
    bool can_all_doze() const { return !any(&Port::Traits::is_socket, false) && is_drained(); }
    /// Whether their descriptors will show all that arrives.
    bool arm(Instant now);
    /// As Port::release_tails.
    bool release_tails(bool is_forced) const;
    void tick(Instant now);

    std::size_t send(const FourTuple &to, std::span<const Datagram> datagrams) const
    {
        return of(to).send(to, datagrams);
    }
    /// For a datagram that no congestion control covers. False if the port is full.
    bool send_alone(FourTuple to, Bytes bytes) const
    {
        to.ecn = false;
        const Datagram datagram{bytes};
        return send(to, {&datagram, 1}) == 1;
    }
    Port::StreamState keep(const FourTuple &tuple) const
    {
        of(tuple).idle_for = {};
        return of(tuple).port->keep(tuple);
    }

    /// Brings what follows up to date.
    void refresh();
    /// Counts the changes to the host's addresses and routes.
    std::uint32_t changes() const { return changes_; }
    /// Counts the changes to ips() alone.
    std::uint32_t ip_version() const { return ip_version_; }
    const std::vector<LocalIp> &ips() const { return ips_; }
    bool is_own(const Ip &ip) const { return ip.is_loopback() || own_ips_.contains(ip); }
    /// For a peer that sees this side at `first`.
    wire::IpList ip_list(const Ip &first) const;

private:
    std::vector<std::unique_ptr<PortIo>> ports_;
    std::size_t first_read_ = 0; ///< So that a busy port cannot starve the others.
    Instant ticked_at_;
    std::vector<LocalIp> ips_;
    std::set<Ip> own_ips_; ///< The same, for look-ups.
    bool is_stale_ = true;
    std::uint32_t changes_ = 0;
    std::uint32_t ip_version_ = 0;
};

} // namespace weft::net
