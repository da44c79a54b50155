// SPDX-License-Identifier: BSD-3-Clause
#include "net/transmitter.hpp"

namespace weft::net {
namespace {

using wire::PacketHeader;
using wire::PacketType;

// Data sent this soon after the peer's is taken for a reply, which the peer will answer in turn.
constexpr Duration reply_time = std::chrono::milliseconds(1);
// Later tail probes carry no data: the peer may be busy, or the packet too long for the path.
constexpr unsigned probes_with_data = 2;
// Traffic resumes this soon after an outage.
constexpr Duration longest_probe_interval = std::chrono::milliseconds(250);

static_assert(min_datagram == wire::packet_overhead + link::min_packet_size);
static_assert(min_datagram == wire::packet_overhead + wire::piece_size);

} // namespace

PacketHeader Transmitter::header_for(PacketType type) const
{
    return {.type = type,
            .flags = window_.has_gap() ? std::uint8_t{PacketHeader::has_gap} : std::uint8_t{0},
            .connection = peer};
}

wire::Control Transmitter::control_for(std::uint32_t value) const
{
    return {.value = value,
            .marks = path_.arrivals.marks,
            .next = window_.next(),
            .largest = static_cast<std::uint32_t>(path_.arrivals.numbers.largest())};
}

bool Transmitter::send_batch(bool more_follows, Instant &now)
{
    resume_at_ = Instant::max();
    if (!queue_.has_ready() || is_port_full)
        return false;
    Congestion &congestion = path_.recovery.congestion;
    const std::size_t room = path_.recovery.room();
    std::array<Buffer *, batch_size> packets;
    // Sealing a whole batch for a port that is still full would be wasted.
    const std::size_t ready =
        queue_.select(std::span(packets).first(std::min(room, was_refused_ ? 1 : batch_size)));
    const std::size_t allowed = ready == 0 ? 0 : path_.pacer.allow(ready, congestion, now);
    if (allowed < ready || allowed == room)
        congestion.on_limited();
    if (allowed == 0) {
        if (ready != 0)
            resume_at_ = path_.pacer.ready_at(congestion);
        return false;
    }
    if (const std::size_t length = path_.mtu.wanted_probe(); length != 0) [[unlikely]] {
        path_.mtu.on_probe_sent(path_.recovery.next_number());
        send_probe(length);
    }

    const std::span batch = std::span(packets).first(allowed);
    const std::size_t sent =
        fits(*batch.front()) ? send_whole(batch, wants_prompt_ack(batch, more_follows, now), now)
        : send_pieces(*batch.front(), now) ? 1
                                           : 0;
    was_refused_ = is_port_full = sent == 0;
    if (is_port_full) [[unlikely]]
        return false;
    path_.pacer.on_sent(sent);
    // A kernel may carry a batch all the way within the call.
    if (sent > 1) {
        const Instant began = std::exchange(now, link_.clock.now());
        congestion.on_batch_sent(now - began);
    }
    await_ack(now);
    return true;
}

// A peer that stops polling also stops its ack timer. So whatever is not a reply, and not followed
// by more, asks for its ack at once. So do a window too small to reach ack_every, and a user's
// buffer that only the ack frees.
bool Transmitter::wants_prompt_ack(std::span<Buffer *> batch, bool more_follows, Instant now) const
{
    const std::uint32_t window = path_.recovery.congestion.window();
    if (path_.recovery.in_flight() + batch.size() > window / 2 && window < 2 * ack_every)
        return true;
    if (more_follows || queue_.never_sent() > batch.size())
        return false;
    return now > path_.arrivals.data_at + reply_time || queue_.borrows();
}

std::size_t Transmitter::send_whole(std::span<Buffer *> batch, bool asks_for_ack, Instant now)
{
    std::array<Datagram, batch_size> datagrams;
    const std::uint64_t first_number = path_.recovery.next_number();
    const PacketHeader common = header_for(PacketType::data);
    const wire::Control control = control_for(0);
    std::size_t count = 0;
    for (std::size_t staged = 0, bytes = 0; count < batch.size(); ++count) {
        Buffer &packet = *batch[count];
        bytes += protection_.overhead() + packet.payload_size();
        if (!fits(packet) || bytes > LinkState::staging_size)
            break;
        PacketHeader header = common;
        if (!packet.borrowed.empty())
            header.flags |= PacketHeader::bulk;
        if (asks_for_ack && count + 1 == batch.size())
            header.flags |= PacketHeader::ack_now;
        packet.control = control;
        packet.control.value = packet.sequence;
        packet.is_cut = false;
        datagrams[count] =
            protection_.seal(&link_.staging[staged], header, path_.recovery.take_number(),
                             packet.control_and_bytes(), packet.borrowed);
        staged += datagrams[count].head.size();
    }
    const std::size_t sent = link_.io.send(path_.tuple, std::span(datagrams).first(count));
    for (std::size_t at = 0; at < sent; ++at)
        note_sent(*batch[at], first_number + at, now);
    if (sent > 0 && !window_.has_gap() && path_.arrivals.longest_probe == 0)
        path_.arrivals.on_acknowledged();
    return sent;
}

// The path has narrowed since the packet was built.
bool Transmitter::send_pieces(Buffer &packet, Instant now)
{
    std::array<std::byte, max_datagram> whole;
    const Bytes payload(
        whole.data(),
        wire::Writer(whole.data()).put_bytes(packet.bytes()).put_bytes(packet.borrowed).position());
    PacketHeader header = header_for(PacketType::data);
    header.flags |= PacketHeader::ack_now;
    wire::Control control = control_for(packet.sequence);
    control.pieces =
        static_cast<std::uint8_t>((payload.size() + wire::piece_size - 1) / wire::piece_size);
    for (std::size_t at = 0; at < payload.size(); at += wire::piece_size, ++control.piece) {
        const Datagram piece = protection_.seal(
            link_.staging.get(), header, path_.recovery.take_number(), wire::bytes_of(control),
            payload.subspan(at, std::min(wire::piece_size, payload.size() - at)));
        if (link_.io.send(path_.tuple, {&piece, 1}) == 0 && at == 0)
            return false;
    }
    packet.is_cut = true;
    note_sent(packet, path_.recovery.next_number() - 1, now);
    return true;
}

void Transmitter::note_sent(Buffer &packet, std::uint64_t number, Instant now)
{
    if (packet.number != 0) [[unlikely]] {
        ++retransmitted;
        ++link_.counters.retransmitted;
    }
    path_.recovery.on_sent(packet, number, now);
}

bool Transmitter::send_control(PacketType type, std::uint32_t value, Bytes payload,
                               std::uint8_t flags)
{
    PacketHeader header = header_for(type);
    header.flags |= flags;
    const wire::Control control = control_for(value);
    const Datagram datagram =
        protection_.seal(link_.staging.get(), header, path_.recovery.take_number(),
                         wire::bytes_of(control), payload);
    return link_.io.send(path_.tuple, {&datagram, 1}) == 1;
}

void Transmitter::send_ack()
{
    Arrivals &arrivals = path_.arrivals;
    is_port_full = !send_control(PacketType::ack, arrivals.longest_probe,
                                 window_.has_gap() ? arrivals.numbers.bitmap() : Bytes(),
                                 arrivals.overflow_acks != 0 ? PacketHeader::overflowed : 0);
    if (is_port_full) [[unlikely]]
        return;
    ++link_.counters.pure_acks;
    if (arrivals.overflow_acks != 0)
        --arrivals.overflow_acks;
    arrivals.on_acknowledged();
}

void Transmitter::send_probe(std::size_t length)
{
    static constexpr std::array<std::byte, max_datagram> padding{};
    send_control(PacketType::probe, 0,
                 Bytes(padding).first(length - std::min(length, protection_.overhead())));
}

void Transmitter::on_receipt(const Receipt &receipt, Instant now)
{
    const bool has_news = path_.recovery.on_receipt(receipt, now);
    path_.mtu.on_arrived(path_.recovery.largest_acked());
    if (!has_news)
        return;
    probes_ = 0;
    detect_losses(now);
    await_ack(now);
}

void Transmitter::detect_losses(Instant now)
{
    loss_at_ = path_.recovery.detect_losses(now);
    if (path_.recovery.take_doubt_of_mtu()) [[unlikely]]
        path_.mtu.doubt();
}

void Transmitter::await_ack(Instant now)
{
    const Duration most = std::min(longest_probe_interval, link_.settings.network_timeout() / 8);
    probe_at_ = path_.recovery.in_flight() == 0
                    ? Instant::max()
                    : now + backed_off(path_.recovery.round_trip.probe_timeout(), probes_, most);
}

bool Transmitter::on_deadline(Instant now)
{
    const bool may_send = loss_at_ <= now || resume_at_ <= now;
    if (resume_at_ <= now)
        resume_at_ = Instant::max();
    if (loss_at_ <= now)
        detect_losses(now);
    if (probe_at_ <= now)
        send_tail_probe(now);
    return may_send;
}

void Transmitter::send_tail_probe(Instant now)
{
    // A repeat hides the loss from congestion control, and a tiny window has no other way to hear.
    constexpr std::uint32_t least_window_for_data = 4;
    Buffer *newest = path_.recovery.newest();
    if (newest && probes_ < probes_with_data && fits(*newest) &&
        path_.recovery.congestion.window() >= least_window_for_data)
        send_whole({&newest, 1}, true, now);
    else if (newest)
        send_probe();
    ++probes_;
    // Some paths drop all that has an ECN codepoint (RFC 9000, section 13.4.2).
    if (probes_ > probes_with_data + 1 && path_.recovery.largest_acked() == 0)
        path_.tuple.ecn = false;
    await_ack(now);
}

} // namespace weft::net
