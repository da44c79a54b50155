// SPDX-License-Identifier: BSD-3-Clause
// Turns a connection's data and acknowledgements into packets on a path, as fast as that allows.
#pragma once

#include "net/crypto/packet_protection.hpp"
#include "net/link_state.hpp"
#include "net/path/path.hpp"
#include "net/receive_window.hpp"

namespace weft::net {

class Transmitter {
public:
    /// As many full Ethernet frames as one segmentation offload takes.
    static constexpr std::size_t batch_size = LinkState::staging_size / ethernet_datagram;
    /// A receiver acknowledges at once when it has this many packets.
    static constexpr std::uint32_t ack_every = 64;

    Transmitter(LinkState &link, Path &path, PacketProtection &protection, SendQueue &queue,
                const ReceiveWindow &window)
        : link_(link), path_(path), protection_(protection), queue_(queue), window_(window)
    {
    }

    /// Whether one more packet could leave at once.
    bool has_room(Instant now) const
    {
        return !is_port_full && (resume_at_ == Instant::max() || now >= resume_at_) &&
               path_.recovery.room() > queue_.never_sent();
    }
    /// Sends what may go of the queue, up to a batch. False if nothing went. `more_follows`: the
    /// engine is still writing.
    bool send_batch(bool more_follows, Instant &now);
    void send_ack();
    /// It is padded to `length`, and the peer answers it at once.
    void send_probe(std::size_t length = 0);
    void send_close(std::uint32_t value) { send_control(wire::PacketType::close, value, {}); }

    void on_receipt(const Receipt &receipt, Instant now);
    /// True if the queue may have something to send now.
    bool on_deadline(Instant now);
    Instant deadline() const { return std::min({resume_at_, loss_at_, probe_at_}); }
    /// How many tail probes have gone unanswered.
    unsigned unanswered_probes() const { return probes_; }
    void stop() { resume_at_ = loss_at_ = probe_at_ = Instant::max(); }

    wire::ConnectionId peer{};
    bool is_port_full = false; ///< In this poll.
    std::uint64_t retransmitted = 0;

private:
    wire::PacketHeader header_for(wire::PacketType type) const;
    wire::Control control_for(std::uint32_t value) const;
    bool send_control(wire::PacketType type, std::uint32_t value, Bytes payload,
                      std::uint8_t flags = 0);
    bool fits(const Buffer &packet) const
    {
        return protection_.overhead() + packet.payload_size() <= path_.mtu.size();
    }
    /// Returns how many went.
    std::size_t send_whole(std::span<Buffer *> batch, bool asks_for_ack, Instant now);
    bool send_pieces(Buffer &packet, Instant now);
    bool wants_prompt_ack(std::span<Buffer *> batch, bool more_follows, Instant now) const;
    void note_sent(Buffer &packet, std::uint64_t number, Instant now);
    void detect_losses(Instant now);
    void send_tail_probe(Instant now);
    void await_ack(Instant now);

    LinkState &link_;
    Path &path_;
    PacketProtection &protection_;
    SendQueue &queue_;
    const ReceiveWindow &window_;
    Instant resume_at_ = Instant::max();
    Instant loss_at_ = Instant::max();
    Instant probe_at_ = Instant::max();
    unsigned probes_ = 0;
    bool was_refused_ = false; ///< The port took none of the last batch.
};

} // namespace weft::net
