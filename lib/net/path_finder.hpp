// SPDX-License-Identifier: BSD-3-Clause
// Works out which addresses to try for a peer: first for the handshake, and then for further paths.
#pragma once

#include "net/path_monitor.hpp"

namespace weft::net {

struct Contact {
    FourTuple tuple;
    std::size_t longest; ///< As in Route.
};

enum class Contacts : bool { best, all };

/// The ways that may lead to the address, the best first and streams last. It is never empty.
Result<std::vector<Contact>> find_contacts(LinkState &link, const Address &remote, Contacts wanted);

/// Only the side that has joined opens paths, because the other may have no way to it but these.
/// It keeps one for each of its ports and each of the peer's interfaces. An interface's other
/// addresses are tried when that one is silent, and streams when all are.
class PathFinder {
public:
    PathFinder(Session &session, PathMonitor &monitor)
        : session_(session), monitor_(monitor), changes_(session.link.ports.changes())
    {
    }

    /// Takes memory, and so comes before the connection is established.
    void start(const wire::Offer &peer, const FourTuple &first, std::uint16_t port);
    void on_new_ips(const wire::IpList &ips, std::uint32_t version);
    /// A path has moved, and may have left an interface without one.
    void on_move() { troubles_.reset(); }
    /// Opens and retires paths, if anything has changed. It may throw std::bad_alloc.
    void review(Instant now);

private:
    struct Candidate {
        Ip ip;
        std::uint16_t port;
        std::uint8_t interface;
    };

    void list(const wire::IpList &ips);
    void follow_routes(Instant now);
    bool needs_streams() const;
    /// Makes sure that the port has a path to the interface which works, or may.
    void cover(std::uint8_t via, std::span<const Candidate> interface, Instant now);
    void cover_from_other_interfaces(std::uint8_t via, const Candidate &candidate, Instant now);
    Path *path_to(std::uint8_t via, const Candidate &candidate) const;
    /// Null if all are taken.
    Path *spare_path(const FourTuple &tuple);

    Session &session_;
    PathMonitor &monitor_;
    Candidate dialled_{};
    std::vector<Candidate> candidates_;
    std::uint32_t peers_features_ = 0;
    std::uint32_t peers_ip_version_ = 0;
    std::uint16_t peers_port_ = 0;
    bool has_logged_limit_ = false;
    // What the last review saw.
    std::uint32_t changes_;
    std::optional<std::uint32_t> troubles_;
};

} // namespace weft::net
