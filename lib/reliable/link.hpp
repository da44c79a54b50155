// SPDX-License-Identifier: BSD-3-Clause
// Makes a link of reliable, ordered channels from a datagram port. doc/protocol.md explains how.
#pragma once

#include "link/driver.hpp"
#include "reliable/port.hpp"
#include "runtime/random.hpp"

#include <functional>
#include <memory>
#include <optional>

namespace weft::reliable {

/// What suits the engine on any such link, for Driver::thresholds.
inline constexpr link::Thresholds default_thresholds{
    .eager_limit = max_datagram,
    .rendezvous_from = std::size_t{256} << 10,
    .grant_window = std::size_t{4} << 20,
};

/// A driver leaves these alone; simulators and tests set them.
struct Options {
    /// The source of every id, secret and jitter. With Setup::clock, it decides a whole run.
    std::function<std::uint64_t()> random = random_id;
    /// The number of each connection's first packet. Random if not given.
    std::optional<std::uint32_t> first_sequence = {};
    /// The wire versions to offer.
    std::uint16_t oldest_version = 2;
    std::uint16_t newest_version = 2;
};

/// Datagrams, since the link was made.
struct Counters {
    std::uint64_t sent = 0;
    std::uint64_t received = 0;
    std::uint64_t retransmitted = 0; ///< Of those sent.
    std::uint64_t pure_acks = 0;     ///< Of those sent.

    /// Of those received, by the reason for dropping them.
    struct Drops {
        std::uint64_t malformed = 0; ///< Too short, or not of this protocol.
        std::uint64_t oversized = 0;
        std::uint64_t corrupt = 0;
        std::uint64_t stale = 0;   ///< For a connection that is over, or outside its window.
        std::uint64_t foreign = 0; ///< For a connection, but not from its peer's address.
        std::uint64_t duplicate = 0;
        std::uint64_t refused = 0;   ///< Another job key or wire version, or no such endpoint.
        std::uint64_t no_buffer = 0; ///< Out of order with no room to keep it, or memory was short.

        /// Those that can be of one connection.
        void report(StatsRow &row) const;
    } dropped;
};

class Link : public link::Link {
public:
    virtual const Counters &counters() const = 0;
};

/// Packet buffers come from a weft::Pool, so EAL must be running before the first is sent.
std::unique_ptr<Link> make_link(std::unique_ptr<Port> port, const link::Setup &setup,
                                Options options = {});

} // namespace weft::reliable
