// SPDX-License-Identifier: BSD-3-Clause
// Makes a link of reliable, ordered, encrypted channels from datagram ports. doc/protocol.md
// explains how.
#pragma once

#include "link/driver.hpp"
#include "net/counters.hpp"
#include "net/crypto/primitives.hpp"
#include "net/port.hpp"
#include "runtime/random.hpp"

namespace weft::net {

/// What suits the engine on any such link, for Driver::thresholds.
inline constexpr link::Thresholds default_thresholds{
    .eager_limit = max_datagram,
    .rendezvous_from = std::size_t{256} << 10,
    .grant_window = std::size_t{32} << 20,
};

struct Options {
    bool encrypts = true;
    /// How many packets one key seals. The default is the limit for AES-GCM in RFC 9001.
    std::uint32_t key_lifetime = 1 << 23;

    // Only simulators and tests set the rest.
    /// The source of every id and secret. With Setup::clock, it decides a whole run.
    Random random = random_id;
    /// The sequence number of each connection's first data. Random if not given.
    std::optional<std::uint32_t> first_sequence = {};
};

class Link : public link::Link {
public:
    virtual const Counters &counters() const = 0;
};

/// Packet buffers come from a weft::Pool, so EAL must be running before the first is sent.
std::unique_ptr<Link> make_link(std::vector<std::unique_ptr<Port>> ports, const link::Setup &setup,
                                Options options = {});
std::unique_ptr<Link> make_link(std::unique_ptr<Port> port, const link::Setup &setup,
                                Options options = {});

} // namespace weft::net
