// SPDX-License-Identifier: BSD-3-Clause
// The sends and arrivals of an endpoint with WEFT_DATAGRAM. Each is one frame, which is a packet of
// its own where the link has such packets. Elsewhere it goes through a channel, if that has room.
#pragma once

#include "core/endpoint.hpp"

#include <unordered_map>

namespace weft::core {

class DatagramEndpoint final : private link::DatagramSink {
public:
    explicit DatagramEndpoint(Endpoint &owner);
    ~DatagramEndpoint();

    /// `outcome` is its completion, should it succeed.
    Status send(const weft_completion &outcome, Segments segments, std::uint32_t flags);
    /// False if the frame is malformed.
    bool deliver(PeerId source, wire::FrameHeader header, Bytes body);
    /// After a receive was posted.
    void match_waiting();
    void report(StatsRow &row) const;

    std::uint64_t sent = 0;     ///< With those that were then dropped.
    std::uint64_t received = 0; ///< Likewise.

private:
    /// As in a socket's buffer, a few wait for receives. A further one drops the oldest.
    static constexpr std::size_t most_waiting = 256;
    /// Each table is emptied at this size, so that strangers cost bounded memory.
    static constexpr std::size_t max_cached_peers = 4096;

    struct Target {
        link::DatagramRoute route;
        link::DatagramPort *port; ///< Null: a channel.
        const std::atomic<PeerId> *usable;
    };

    struct Waiting : ListNode<Waiting> {
        PeerId source;
        wire::Label label;
        std::size_t length;
        proto::BounceBuffer bounce;
    };

    /// False if no receive takes it. `fill` copies it into the receive's segments.
    bool match(PeerId source, const wire::Label &label, std::size_t length, auto &&fill);
    void keep(PeerId source, const wire::Label &label, Bytes payload);
    void drop(Waiting &datagram);
    Result<const Target *> find_target(PeerId peer);
    Status transmit(const Target &target, const weft_completion &outcome, Segments segments);
    void on_packet(const Address &sender, Bytes packet) override;
    void forget_senders();

    Endpoint &endpoint_;
    List<Waiting, Waiting> waiting_;
    std::size_t waiting_count_ = 0;
    std::uint64_t unreceived_ = 0; ///< Dropped, since too many were waiting.
    std::uint64_t unsent_ = 0;     ///< Dropped, since their channel was full.
    std::unordered_map<PeerId, Target> targets_;
    std::map<Address, PeerId> senders_; ///< Held in the peer table.
};

} // namespace weft::core
