// SPDX-License-Identifier: BSD-3-Clause
// What the connections of one link share.
#pragma once

#include "net/crypto/network_key.hpp"
#include "net/inbox.hpp"
#include "net/link.hpp"
#include "net/port_set.hpp"
#include "runtime/unwinding.hpp"

namespace weft::net {

class Connection;
struct Due;
struct Timed;
struct Ending;
struct Paused;

/// Bounds how often strangers can make a link do something: a token bucket.
class RateLimit {
public:
    RateLimit(Duration interval, int burst) : interval_(interval), burst_(interval * (burst - 1)) {}

    bool allows(Instant now)
    {
        if (now + burst_ < next_)
            return false;
        next_ = std::max(next_, now) + interval_;
        return true;
    }

private:
    Duration interval_;
    Duration burst_;
    Instant next_;
};

struct LinkState {
    /// The most datagrams that one poll takes from the port.
    static constexpr std::size_t burst_size = 32;
    /// What one segmentation offload takes.
    static constexpr std::size_t staging_size = 65507;
    /// As many full Ethernet frames as that is.
    static constexpr std::size_t batch_size = staging_size / ethernet_datagram;

    LinkState(std::vector<std::unique_ptr<Port>> opened, const link::Setup &setup, Options chosen)
        : events(setup.events), settings(setup.settings), clock(setup.clock),
          worker(setup.address.worker), host(setup.address.host), options(std::move(chosen)),
          buffers(setup.placement), ports(std::move(opened), buffers, counters)
    {
    }

    /// Room for a decrypted packet, until the next poll. Keep it with keep_plain().
    std::byte *plain() { return &plain_bytes[plain_used]; }
    void keep_plain(std::size_t length) { plain_used += round_up(length, cache_line); }

    /// What proves that this address has lost the connection. Any worker that has the job key can
    /// compute it after a restart, as with QUIC's stateless reset (RFC 9000, section 10.3).
    wire::Tag reset_token(wire::ConnectionId ours, const FourTuple &tuple) const
    {
        return mac(key.last()->resets, wire::pack(ours, ports.local_ip(tuple), ports.number()));
    }
    void send_reset(const FourTuple &to, wire::ConnectionId ours)
    {
        if_memory_allows([&] {
            if (key.last())
                ports.send_alone(to, wire::pack(wire::PacketHeader{.type = wire::PacketType::reset,
                                                                   .connection = ours},
                                                reset_token(ours, to)));
        });
    }

    link::Events &events;
    const Settings &settings;
    const Clock &clock;
    const WorkerId worker;
    const HostId host;
    Options options;
    NetworkKey key{settings.job_key};
    Counters counters;
    Buffers buffers;
    Inbox inbox{buffers};
    PortSet ports;

    // An idle connection is on none of these lists, and so costs a poll nothing.
    List<Connection, Due> due;         ///< May have something to send at the end of this poll.
    List<Connection, Timed> timed;     ///< Has a deadline.
    List<Connection, Paused> paused;   ///< Waits for another name of its peer to be resolved.
    List<Connection, Ending> failed;   ///< The worker is yet to be told.
    List<Connection, Ending> finished; ///< To be destroyed.
    Instant earliest = Instant::max(); ///< No deadline is before this.
    std::size_t closing = 0;

    RateLimit warnings{std::chrono::seconds(1), 1};
    RateLimit path_warnings{std::chrono::seconds(1), 16};
    RateLimit resets{std::chrono::microseconds(100), 1024};

    /// For the batch that is being sent. On the stack, it would be cleared for each packet.
    std::array<Datagram, batch_size> batch;
    // Only what is used of these takes memory.
    std::unique_ptr<std::byte[]> staging =
        std::make_unique_for_overwrite<std::byte[]>(staging_size);
    std::unique_ptr<std::byte[]> plain_bytes =
        std::make_unique_for_overwrite<std::byte[]>(burst_size * (max_datagram + cache_line));
    std::size_t plain_used = 0;
};

} // namespace weft::net
