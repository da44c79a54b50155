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

PacketHeader Transmitter::header_for(const Path &path, const FourTuple &to, PacketType type) const
{
    return {.type = type,
            .flags =
                static_cast<std::uint8_t>((session_.window.has_gap() ? PacketHeader::has_gap : 0) |
                                          (to.flow != 0 ? PacketHeader::spare_port : 0)),
            .path = path.id,
            .connection = session_.peer};
}

wire::Control Transmitter::control_for(const Path &path, std::uint32_t value) const
{
    return {.value = value,
            .marks = path.arrivals.marks,
            .next = session_.window.next(),
            .largest = static_cast<std::uint32_t>(path.arrivals.numbers.largest())};
}

Datagram Transmitter::seal(Path &path, std::byte *out, const PacketHeader &header, Bytes body,
                           Bytes tail)
{
    const std::uint64_t number = path.recovery.take_number();
    const Datagram sealed = session_.protection.seal(out, header, number, body, tail);
    if (path.key_epoch != session_.protection.key_updates()) [[unlikely]] {
        path.key_epoch = session_.protection.key_updates();
        path.key_from = number;
    }
    return sealed;
}

std::size_t Transmitter::emit(Path &path, const FourTuple &to,
                              std::span<const Datagram> datagrams) const
{
    const std::size_t sent = session_.link.ports.send(to, datagrams);
    for (const Datagram &datagram : datagrams.first(sent))
        path.bytes_sent += datagram.size();
    return sent;
}

bool Transmitter::send_data(bool more_follows, Instant &now)
{
    const SendQueue &queue = session_.queue;
    if (!queue.has_ready())
        return false;
    if (!session_.paths.has_choice())
        return send_batch(session_.paths.current(), LinkState::batch_size, more_follows, now);
    // Packets that were lost, and those that the engine is yet to write, are not counted.
    const std::size_t waiting = queue.front().number != 0
                                    ? LinkState::batch_size
                                    : std::min(queue.never_sent(), LinkState::batch_size);
    for (;;) {
        const auto [path, packets] = session_.paths.choose(
            waiting, more_follows || waiting == LinkState::batch_size,
            session_.protection.overhead() + queue.front().payload_size(), now);
        if (!path)
            return false;
        if (send_batch(*path, packets, more_follows, now))
            return true;
        if (!path->is_blocked(now))
            return false;
    }
}

bool Transmitter::send_batch(Path &path, std::size_t most, bool more_follows, Instant &now)
{
    SendTimers &timers = path.timers;
    timers.resume_at = Instant::max();
    if (timers.is_port_full)
        return false;
    Congestion &congestion = path.recovery.congestion;
    const std::size_t room = path.recovery.room();
    std::array<Buffer *, LinkState::batch_size> packets;
    // Sealing a whole batch for a port that is still full would be wasted.
    const std::size_t ready = session_.queue.select(
        std::span(packets).first(std::min(room, timers.was_refused ? 1 : most)));
    const std::size_t allowed = ready == 0 ? 0 : path.pacer.allow(ready, congestion, now);
    if (allowed < ready || allowed == room)
        congestion.on_limited();
    if (allowed == 0) {
        if (ready != 0)
            timers.resume_at = path.pacer.ready_at(congestion);
        return false;
    }
    if (const std::size_t length = path.mtu.wanted_probe(); length != 0) [[unlikely]] {
        path.mtu.on_probe_sent(path.recovery.next_number());
        send_probe(path, length);
    }

    const std::span batch = std::span(packets).first(allowed);
    // Data that overtook a probe would say that the probe was lost.
    const bool spreads = path.may_spread && path.recovery.in_flight() >= Flows::bulk_depth &&
                         !path.mtu.is_searching();
    const std::uint8_t flow = spreads ? choose_flow(path, now) : 0;
    const std::size_t sent =
        fits(path, *batch.front())
            ? send_whole(path, flow, batch, wants_prompt_ack(path, batch, more_follows, now), now)
        : send_pieces(path, *batch.front(), now) ? 1
                                                 : 0;
    timers.was_refused = timers.is_port_full = sent == 0;
    if (sent == 0) [[unlikely]]
        return false;
    path.pacer.on_sent(sent);
    path.recovery.flows.on_sent(flow, spreads ? sent : 0);
    // A kernel may carry a batch all the way within the call.
    if (sent > 1) {
        const Instant began = std::exchange(now, session_.link.clock.now());
        congestion.on_batch_sent(now - began);
    }
    await_ack(path, now);
    return true;
}

std::uint8_t Transmitter::choose_flow(Path &path, Instant now)
{
    Flows &flows = path.recovery.flows;
    if (flows.take_trial(now)) [[unlikely]]
        for (std::uint8_t flow = 1; flow < source_ports; ++flow)
            if (!flows[flow].passes)
                send_check(path, path.tuple, PacketType::check,
                           {.sent_at = stamp(now), .flow = flow});
    return flows.least_used();
}

// A peer that stops polling also stops its ack timer. So whatever is not a reply, and not followed
// by more on its path, asks for its ack at once. So do a window too small to reach ack_every, and a
// user's buffer that only the ack frees.
bool Transmitter::wants_prompt_ack(const Path &path, std::span<Buffer *> batch, bool more_follows,
                                   Instant now) const
{
    const std::uint32_t window = path.recovery.congestion.window();
    if (path.recovery.in_flight() + batch.size() > window / 2 && window < 2 * ack_every)
        return true;
    if (more_follows || session_.queue.never_sent() > batch.size())
        return session_.paths.has_choice();
    return now > path.arrivals.data_at + reply_time || session_.queue.borrows();
}

std::size_t Transmitter::send_whole(Path &path, std::uint8_t flow, std::span<Buffer *> batch,
                                    bool asks_for_ack, Instant now)
{
    const std::span datagrams(session_.link.batch);
    FourTuple to = path.tuple;
    to.flow = flow;
    const std::uint64_t first_number = path.recovery.next_number();
    const PacketHeader common = header_for(path, to, PacketType::data);
    const wire::Control control = control_for(path, 0);
    const std::span<const MutableBytes> rooms =
        session_.link.ports.of(to).port->rooms(batch.size());
    std::size_t count = 0;
    for (std::size_t staged = 0, bytes = 0; count < batch.size(); ++count) {
        Buffer &packet = *batch[count];
        const std::size_t size = session_.protection.overhead() + packet.payload_size();
        const bool has_room = count < rooms.size() && size <= rooms[count].size();
        bytes += has_room ? 0 : size;
        if (!fits(path, packet) || bytes > LinkState::staging_size)
            break;
        PacketHeader header = common;
        if (!packet.borrowed.empty())
            header.flags |= PacketHeader::bulk;
        if (asks_for_ack && count + 1 == batch.size())
            header.flags |= PacketHeader::ack_now;
        packet.control = control;
        packet.control.value = packet.sequence;
        packet.is_cut = false;
        std::byte *out = has_room ? rooms[count].data() : &session_.link.staging[staged];
        datagrams[count] = seal(path, out, header, packet.control_and_bytes(), packet.borrowed);
        // A repeat may still wait in the port when the ack of the first frees the user's buffer.
        // So may the first, if the repeat can overtake it through another port.
        datagrams[count].is_tail_lent = packet.number == 0 && session_.link.ports.size() == 1;
        staged += has_room ? 0 : datagrams[count].head.size();
    }
    const std::size_t sent = emit(path, to, datagrams.first(count));
    for (std::size_t at = 0; at < sent; ++at)
        note_sent(path, *batch[at], first_number + at, flow, now);
    if (sent > 0 && !session_.window.has_gap() && path.arrivals.longest_probe == 0)
        path.arrivals.on_acknowledged();
    return sent;
}

// The path has narrowed since the packet was built, or it was built for another.
bool Transmitter::send_pieces(Path &path, Buffer &packet, Instant now)
{
    std::array<std::byte, max_datagram> whole;
    const Bytes payload(
        whole.data(),
        wire::Writer(whole.data()).put_bytes(packet.bytes()).put_bytes(packet.borrowed).position());
    PacketHeader header = header_for(path, path.tuple, PacketType::data);
    header.flags |= PacketHeader::ack_now;
    wire::Control control = control_for(path, packet.sequence);
    control.pieces =
        static_cast<std::uint8_t>((payload.size() + wire::piece_size - 1) / wire::piece_size);
    for (std::size_t at = 0; at < payload.size(); at += wire::piece_size, ++control.piece) {
        const Datagram piece =
            seal(path, session_.link.staging.get(), header, wire::bytes_of(control),
                 payload.subspan(at, std::min(wire::piece_size, payload.size() - at)));
        if (emit(path, path.tuple, {&piece, 1}) == 0 && at == 0)
            return false;
    }
    packet.is_cut = true;
    note_sent(path, packet, path.recovery.next_number() - 1, 0, now);
    return true;
}

void Transmitter::note_sent(Path &path, Buffer &packet, std::uint64_t number, std::uint8_t flow,
                            Instant now)
{
    if (packet.number != 0) [[unlikely]] {
        ++retransmitted;
        ++session_.link.counters.retransmitted;
    }
    path.health.asked = number;
    path.recovery.on_sent(packet, number, flow, now);
}

bool Transmitter::send_control(Path &path, const FourTuple &to, const PacketHeader &header,
                               std::uint32_t value, Bytes payload)
{
    const wire::Control control = control_for(path, value);
    const Datagram datagram =
        seal(path, session_.link.staging.get(), header, wire::bytes_of(control), payload);
    return emit(path, to, {&datagram, 1}) == 1;
}

void Transmitter::send_ack(Path &path)
{
    Arrivals &arrivals = path.arrivals;
    PacketHeader header = header_for(path, path.tuple, PacketType::ack);
    if (arrivals.overflow_acks != 0)
        header.flags |= PacketHeader::overflowed;
    path.timers.is_port_full =
        !send_control(path, path.tuple, header, arrivals.longest_probe,
                      session_.window.has_gap() ? arrivals.numbers.bitmap() : Bytes());
    if (path.timers.is_port_full) [[unlikely]]
        return;
    ++session_.link.counters.pure_acks;
    if (arrivals.overflow_acks != 0)
        --arrivals.overflow_acks;
    arrivals.on_acknowledged();
}

void Transmitter::send_probe(Path &path, std::size_t length)
{
    static constexpr std::array<std::byte, max_datagram> padding{};
    if (length == 0)
        path.health.asked = path.recovery.next_number();
    send_control(path, path.tuple, header_for(path, path.tuple, PacketType::probe), 0,
                 Bytes(padding).first(length - std::min(length, session_.protection.overhead())));
}

void Transmitter::probe_mtu(Path &path)
{
    if (const std::size_t length = path.mtu.wanted_probe(); length != 0) {
        path.mtu.on_probe_sent(path.recovery.next_number());
        send_probe(path, length);
        send_probe(path);
    }
}

void Transmitter::send_check(Path &path, FourTuple to, PacketType type, wire::PathCheck check)
{
    const PortSet &ports = session_.link.ports;
    const Port::Traits &traits = ports.of(to).traits;
    // A receipt that overtook the answer to a probe would say that the probe was lost.
    if (path.arrivals.longest_probe != 0)
        send_ack(path);
    check.single_datagrams = traits.needs_single_datagrams;
    check.max_datagram = path.max_datagram;
    check.queue_depth = static_cast<std::uint32_t>(traits.queue_depth);
    check.reset_token = session_.link.reset_token(session_.own, to);
    const bool asks = type == PacketType::check;
    to.flow = asks ? check.flow : 0;
    if (asks && to.flow == 0)
        path.health.asked = path.recovery.next_number();
    const bool lists_ips = asks && check.ip_version != 0;
    const auto payload =
        wire::pack(check, lists_ips ? ports.ip_list(ports.local_ip(session_.paths.first().tuple))
                                    : wire::IpList{});
    send_control(path, to, header_for(path, to, type), 0,
                 Bytes(payload).first(lists_ips ? payload.size() : sizeof check));
}

void Transmitter::send_close(Path &path, const FourTuple &to, std::uint32_t value)
{
    send_control(path, to, header_for(path, to, PacketType::close), value, {});
}

void Transmitter::on_receipt(Path &path, const Receipt &receipt, Instant now)
{
    if (receipt.largest > path.recovery.largest_acked())
        path.health.answered_at = now;
    if (receipt.largest >= path.key_from && path.key_epoch == session_.protection.key_updates())
        session_.protection.confirm_key();
    const bool has_news = path.recovery.on_receipt(receipt, now);
    path.mtu.on_arrived(path.recovery.largest_acked());
    if (!has_news)
        return;
    path.timers.probes = 0;
    detect_losses(path, now);
    await_ack(path, now);
}

void Transmitter::detect_losses(Path &path, Instant now) const
{
    path.timers.loss_at = path.recovery.detect_losses(now);
    if (path.recovery.take_doubt_of_mtu() && !path.is_stream) [[unlikely]]
        path.mtu.doubt();
    if (const Duration queue = path.recovery.congestion.take_reduction(); queue != Duration{})
        [[unlikely]]
        for (Path &other : session_.paths.all())
            if (LossRecovery &recovery = other.recovery;
                &other != &path && recovery.in_flight() != 0)
                recovery.congestion.on_reduced_elsewhere(queue, recovery.largest_acked(),
                                                         recovery.next_number(), now);
}

void Transmitter::await_ack(Path &path, Instant now) const
{
    const Duration most =
        std::min(longest_probe_interval, session_.link.settings.network_timeout() / 8);
    // With another path to turn to, the second timeout decides, and should not come late.
    const unsigned probes =
        path.timers.probes - (path.timers.probes != 0 && session_.paths.has_several() ? 1 : 0);
    path.timers.probe_at =
        path.recovery.in_flight() == 0
            ? Instant::max()
            : now + backed_off(path.recovery.round_trip.probe_timeout(), probes, most);
}

bool Transmitter::on_deadline(Path &path, Instant now)
{
    SendTimers &timers = path.timers;
    const bool may_send = timers.loss_at <= now || timers.resume_at <= now;
    if (timers.resume_at <= now)
        timers.resume_at = Instant::max();
    if (timers.loss_at <= now)
        detect_losses(path, now);
    if (timers.probe_at <= now)
        send_tail_probe(path, now);
    return may_send;
}

void Transmitter::send_tail_probe(Path &path, Instant now)
{
    // A repeat hides the loss from congestion control, and a tiny window has no other way to hear.
    constexpr std::uint32_t least_window_for_data = 4;
    unsigned &probes = path.timers.probes;
    Buffer *newest = path.recovery.newest();
    if (newest && probes < probes_with_data && !path.is_stream && fits(path, *newest) &&
        path.recovery.congestion.window() >= least_window_for_data)
        send_whole(path, 0, {&newest, 1}, true, now);
    else if (newest)
        send_probe(path);
    probes = newest ? probes + 1 : 0;
    // Some paths drop all that has an ECN codepoint (RFC 9000, section 13.4.2).
    if (probes > probes_with_data + 1 && path.recovery.largest_acked() == 0)
        path.tuple.ecn = false;
    await_ack(path, now);
}

} // namespace weft::net
