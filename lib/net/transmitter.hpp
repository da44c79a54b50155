// SPDX-License-Identifier: BSD-3-Clause
// Turns a connection's data and acknowledgements into packets, as fast as its paths allow.
#pragma once

#include "net/session.hpp"

namespace weft::net {

class Transmitter {
public:
    /// A receiver acknowledges at once when it has this many packets.
    static constexpr std::uint32_t ack_every = 64;

    explicit Transmitter(Session &session) : session_(session) {}

    /// Sends what may go of the queue, up to a batch. False if nothing went. `more_follows`: the
    /// engine is still writing.
    bool send_data(bool more_follows, Instant &now);
    void send_ack(Path &path);
    /// It is padded to `length`, and the peer answers it at once.
    void send_probe(Path &path, std::size_t length = 0);
    /// Takes the next step in finding the MTU of a path that may get no data until then.
    void probe_mtu(Path &path);
    /// A check or an echo, with this side's end of the path filled in.
    void send_check(Path &path, FourTuple to, wire::PacketType type, wire::PathCheck check);
    void send_close(Path &path, const FourTuple &to, std::uint32_t value);

    void on_receipt(Path &path, const Receipt &receipt, Instant now);
    /// True if the queue may have something to send now.
    bool on_deadline(Path &path, Instant now);

    std::uint64_t retransmitted = 0;

private:
    wire::PacketHeader header_for(const Path &path, const FourTuple &to,
                                  wire::PacketType type) const;
    wire::Control control_for(const Path &path, std::uint32_t value) const;
    Datagram seal(Path &path, std::byte *out, const wire::PacketHeader &header, Bytes body,
                  Bytes tail);
    /// Returns how many went.
    std::size_t emit(Path &path, const FourTuple &to, std::span<const Datagram> datagrams) const;
    bool send_control(Path &path, const FourTuple &to, const wire::PacketHeader &header,
                      std::uint32_t value, Bytes payload);
    bool fits(const Path &path, const Buffer &packet) const
    {
        return session_.protection.overhead() + packet.payload_size() <= path.mtu.size();
    }
    bool send_batch(Path &path, std::size_t most, bool more_follows, Instant &now);
    std::uint8_t choose_flow(Path &path, Instant now);
    /// Returns how many went.
    std::size_t send_whole(Path &path, std::uint8_t flow, std::span<Buffer *> batch,
                           bool asks_for_ack, Instant now);
    bool send_pieces(Path &path, Buffer &packet, Instant now);
    bool wants_prompt_ack(const Path &path, std::span<Buffer *> batch, bool more_follows,
                          Instant now) const;
    void note_sent(Path &path, Buffer &packet, std::uint64_t number, std::uint8_t flow,
                   Instant now);
    void detect_losses(Path &path, Instant now) const;
    void send_tail_probe(Path &path, Instant now);
    void await_ack(Path &path, Instant now) const;

    Session &session_;
};

/// For PathCheck::sent_at.
inline std::uint64_t stamp(Instant when)
{
    return static_cast<std::uint64_t>(when.time_since_epoch().count());
}

} // namespace weft::net
