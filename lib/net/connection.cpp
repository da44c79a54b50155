// SPDX-License-Identifier: BSD-3-Clause
// A connection's data, in both directions. Its set-up, its end and its reports have files of their
// own.
#include "net/connection.hpp"

namespace weft::net {
namespace {

using namespace std::chrono_literals;
using wire::PacketHeader;
using wire::PacketType;
using Drops = Counters::Drops;

// A gap that shows this soon after our port has overflowed is put down to that.
constexpr Duration overflow_memory = 10ms;
// After this many tail probes the peer is not polling, and the user's buffers wait no longer.
constexpr unsigned probes_before_copying = 3;

} // namespace

Connection::Connection(LinkState &link, const Origin &from)
    : Channel(link::min_packet_size), origin(from), link_(link),
      session_(link, *this, from.id, from.tuple, from.first_sequence)
{
    session_.paths.first().max_datagram = from.max_datagram;
    borrows = true;
    link.buffers.prepare();
    if (!link.ports.any(&Port::Traits::is_stream, false))
        packet_size_ = max_datagram - wire::packet_overhead;
}

Connection::~Connection()
{
    stop_traffic();
    link_.timed.exclude(*this);
    link_.finished.exclude(*this);
}

void Connection::schedule()
{
    if (is_held_up()) [[unlikely]]
        link_.due.include(*this);
    if (const Instant when = deadline(); when != Instant::max()) {
        link_.earliest = std::min(link_.earliest, when);
        link_.timed.include(*this);
    }
}

// Sending

Buffer *Connection::take_buffer(std::size_t capacity)
{
    if (state_ != State::established) [[unlikely]]
        return nullptr;
    seal();
    // A full batch is sent, but only once a poll: other peers get their turn, and acks free
    // buffers while those are still in the cache.
    if (session_.queue.never_sent() >= LinkState::batch_size && !had_turn_ &&
        session_.paths.find_if([](const Path &path) { return path.recovery.room() != 0; })) {
        const std::size_t waiting = session_.queue.never_sent();
        is_writing_ = true;
        transmit(link_.clock.now());
        is_writing_ = false;
        had_turn_ = session_.queue.never_sent() != waiting;
        if (had_turn_)
            link_.due.include(*this);
    }
    if (session_.queue.never_sent() >= LinkState::batch_size)
        return nullptr;
    if (link_.buffers.over_budget() &&
        session_.queue.never_sent() + session_.paths.in_flight() >= 2) [[unlikely]]
        return nullptr;
    Buffer *buffer = link_.buffers.take(capacity);
    lacks_buffer_since_ =
        buffer ? Instant::max() : std::min(lacks_buffer_since_, link_.clock.now());
    return buffer;
}

bool Connection::open_packet(std::size_t length)
{
    std::size_t capacity = std::max(length, packet_size_);
    Buffer *buffer =
        capacity <= max_datagram - session_.protection.overhead() ? take_buffer(capacity) : nullptr;
    // Jumbo packets come from another pool than the one that Buffers::prepare() has mapped.
    if (!buffer && lacks_buffer_since_ != Instant::max() && length <= ethernet_datagram &&
        capacity > ethernet_datagram) [[unlikely]] {
        capacity = ethernet_datagram;
        buffer = take_buffer(capacity);
    }
    if (!buffer)
        return false;
    open_ = buffer;
    cursor_ = open_->data();
    limit_ = cursor_ + capacity;
    return true;
}

std::uint64_t Connection::lend(Bytes head, Bytes tail)
{
    Buffer *packet = take_buffer(head.size());
    if (!packet)
        return 0;
    packet->assign(head);
    packet->borrowed = tail;
    session_.queue.push(*packet);
    return lent_until_ = session_.queue.end();
}

void Connection::seal()
{
    if (!open_)
        return;
    open_->length = static_cast<std::uint16_t>(open_length());
    if (open_->length == 0)
        link_.buffers.give_back(*open_);
    else
        session_.queue.push(*open_);
    open_ = nullptr;
    cursor_ = limit_ = nullptr;
    flush_owed_ = false;
}

void Connection::flush()
{
    flush_owed_ = open_ != nullptr;
    if (!flush_owed_ && !session_.queue.has_ready())
        return;
    // In a flood only the first message after a poll leaves at once. The next poll sends the rest.
    if (flood_.is_flooded() && link_.due.is_listed(*this))
        return;
    const Instant now = link_.clock.now();
    flood_.on_flush(session_.paths.current().recovery.in_flight(), now);
    const std::uint64_t sent = link_.counters.sent;
    transmit(now);
    // One that waits for its window must let the worker sleep.
    if (flood_.is_flooded() && link_.counters.sent != sent)
        link_.due.include(*this);
}

void Connection::transmit(Instant now)
{
    do {
        const Path &path = session_.paths.current();
        if (flush_owed_ &&
            (open_length() == 0 ||
             (!path.is_blocked(now) && path.recovery.room() > session_.queue.never_sent())))
            seal();
    } while (transmitter_.send_data(is_writing_ || open_ != nullptr, now));
    if (Path &path = session_.paths.current(); flush_owed_ && !path.timers.is_port_full)
        path.recovery.congestion.on_limited();
    schedule();
}

void Connection::serve(Instant now)
{
    had_turn_ = false;
    for (Path &path : session_.paths.all()) {
        path.timers.is_port_full = false;
        // A receipt that overtook the answer to a probe would say that the probe was lost.
        if (path.arrivals.longest_probe != 0) [[unlikely]]
            transmitter_.send_ack(path);
    }
    if (flush_owed_ || session_.queue.has_ready())
        transmit(now);
    for (Path &path : session_.paths.all())
        if (path.arrivals.ack_now)
            transmitter_.send_ack(path);
    schedule();
}

// Receiving

void Connection::on_packet(const PacketHeader &header, const Arrival &arrival, Instant now)
{
    if (state_ != State::established && state_ != State::closing) [[unlikely]]
        return on_untimely(header, arrival.path, now);
    Path *path = session_.paths.find(header.path);
    const bool is_unknown = !path || path->health.state == PathState::unused;
    if (header.path >= wire::max_paths) [[unlikely]]
        return count_drop(&Drops::malformed);
    if (is_unknown && session_.has_joined) [[unlikely]]
        return count_drop(&Drops::stale);
    const std::uint64_t number =
        wire::expand(header.number, path ? path->arrivals.numbers.largest() : 0);
    if (path ? !path->arrivals.numbers.is_new(number) : number == 0) [[unlikely]]
        return count_drop(&Drops::duplicate);
    const PacketOpener opener{link_, session_.protection, session_.window,
                              state_ == State::established ? this : nullptr};
    const std::optional<OpenedPacket> packet = opener.open(header, number, arrival.bytes);
    if (!packet) [[unlikely]]
        return count_drop(session_.protection.encrypts() ? &Drops::unauthentic : &Drops::corrupt);
    if (is_unknown) [[unlikely]]
        path = accept_path(path, header, arrival.path, now);
    if (path && state_ == State::closing) [[unlikely]]
        return on_while_closing(*path, header, arrival.path);
    if (!path || !on_receipt(*path, header, *packet, now)) [[unlikely]]
        return count_drop(&Drops::stale);
    on_authentic(*path, header, number, *packet, arrival, now);
}

void Connection::on_while_closing(Path &path, const PacketHeader &header, const FourTuple &from)
{
    // There is no time to follow a move, and a close is as short as any packet.
    const bool has_moved = (header.flags & PacketHeader::spare_port) == 0 && !is_at(path, from);
    transmitter_.send_close(path, has_moved ? from : path.tuple, close_code_);
    count_drop(&Drops::stale);
    if (header.type == PacketType::close)
        end();
}

void Connection::on_authentic(Path &path, const PacketHeader &header, std::uint64_t number,
                              const OpenedPacket &packet, const Arrival &arrival, Instant now)
{
    silence_.reset();
    heard_at_ = now;
    fails_at_ = Instant::max();
    suspicion_ = {};
    path.health.is_closed = false;
    path.bytes_received += arrival.bytes.size();
    if (!greeting_.empty()) [[unlikely]]
        greeting_ = std::vector<std::byte>();
    link_.due.include(*this);
    if (header.type == PacketType::data && !on_data(path, header, packet, now)) [[unlikely]]
        return;
    Arrivals &arrivals = path.arrivals;
    const std::uint64_t largest = arrivals.numbers.largest();
    if (number > largest + 1 && now < link_.ports.of(arrival.path).overflowed_at + overflow_memory)
        [[unlikely]]
        arrivals.overflow_acks = 4;
    arrivals.numbers.add(number);
    if (arrival.is_marked) [[unlikely]]
        ++arrivals.marks;
    if (number > largest && (header.flags & PacketHeader::spare_port) == 0 &&
        !is_at(path, arrival.path)) [[unlikely]]
        monitor_.on_other_address(path, arrival.path, now);
    if (header.type > PacketType::ack) [[unlikely]]
        on_control(path, header, packet, arrival, now);
}

// The side that has joined takes its own address from its routes.
bool Connection::is_at(const Path &path, const FourTuple &from) const
{
    return path.tuple.has_same_remote(from) &&
           (session_.has_joined || path.tuple.local == from.local);
}

Path *Connection::accept_path(Path *unused, const PacketHeader &header, const FourTuple &from,
                              Instant now)
{
    const Result<Route> route = link_.ports.of(from).route(from.remote, from.port);
    if (!route || (header.flags & PacketHeader::spare_port) != 0)
        return nullptr;
    Path &path = unused ? *unused : session_.paths.add(header.path, from);
    monitor_.open(path, from, route->longest, now);
    return &path;
}

void Connection::on_control(Path &path, const PacketHeader &header, const OpenedPacket &packet,
                            const Arrival &arrival, Instant now)
{
    if (header.type == PacketType::probe) {
        Arrivals &arrivals = path.arrivals;
        arrivals.longest_probe =
            std::max(arrivals.longest_probe, static_cast<std::uint32_t>(arrival.bytes.size()));
        arrivals.ack_now = true;
        return;
    }
    if (header.type == PacketType::close) {
        peer_close_code_ = packet.control.value;
        return fail(make_error(WEFT_ERR_PEER_GONE, "it closed its endpoint"));
    }
    wire::Reader in(packet.payload);
    const auto check = in.get<wire::PathCheck>();
    const bool lists_ips = header.type == PacketType::check && check.ip_version != 0;
    const auto ips = lists_ips ? in.get<wire::IpList>() : wire::IpList{};
    if (!in.ok() || !ips.is_valid())
        return count_drop(&Drops::malformed);
    if (lists_ips)
        finder_.on_new_ips(ips, check.ip_version);
    if (header.type == PacketType::check)
        monitor_.on_check(path, check, arrival.path, now);
    else
        monitor_.on_echo(path, check, now);
    adopt_mtu();
    if (header.type == PacketType::echo && check.move != 0) {
        finder_.on_move();
        finder_.review(now);
    }
}

bool Connection::on_receipt(Path &path, const PacketHeader &header, const OpenedPacket &packet,
                            Instant now)
{
    const wire::Control &control = packet.control;
    const std::uint64_t next_number = path.recovery.next_number();
    const std::uint64_t largest = wire::expand(control.largest, next_number);
    const std::optional<std::uint64_t> position = session_.queue.position_of(control.next);
    const bool is_ack = header.type == PacketType::ack;
    const Bytes bitmap = is_ack ? packet.payload : Bytes();
    if (!position || largest >= next_number ||
        (!bitmap.empty() && bitmap.size() != wire::ack_bits / 8)) [[unlikely]]
        return false;
    if (is_ack && control.value >= min_datagram) [[unlikely]]
        path.mtu.on_passed(control.value);
    const std::uint64_t acked_before = session_.queue.acked();
    transmitter_.on_receipt(path, {*position, largest, control.marks, header.flags, bitmap}, now);
    if (session_.paths.has_several())
        monitor_.on_receipt(path, now);
    adopt_mtu();
    if (acked_before < lent_until_ && acked_before != session_.queue.acked())
        bulk_sink->on_returned(*this, session_.queue.acked());
    return true;
}

bool Connection::on_data(Path &path, const PacketHeader &header, const OpenedPacket &packet,
                         Instant now)
{
    using enum ReceiveWindow::Verdict;
    Arrivals &arrivals = path.arrivals;
    const ReceiveWindow::Verdict verdict = session_.window.accept(packet.control, packet.payload);
    if (verdict == in_order || verdict == out_of_order) [[likely]] {
        arrivals.data_at = now;
        session_.paths.follow(path);
    } else if (verdict == duplicate) {
        count_drop(&Drops::duplicate);
    } else {
        count_drop(verdict == no_buffer ? &Drops::no_buffer
                   : verdict == stale   ? &Drops::stale
                                        : &Drops::malformed);
        return false;
    }
    if (++arrivals.unacknowledged >= Transmitter::ack_every || verdict != in_order ||
        (header.flags & PacketHeader::ack_now) != 0)
        arrivals.ack_now = true;
    else if (arrivals.unacknowledged == 1)
        arrivals.ack_at = now + ack_delay;
    return true;
}

void Connection::on_deadline(Instant now)
{
    const auto expire = [now](Instant &when) {
        return when <= now && std::exchange(when, Instant::max()) <= now;
    };
    if (expire(fails_at_)) {
        if (attempt && attempt->refusal)
            return fail(std::move(*attempt->refusal));
        return on_gone("its port is closed: the process has exited, or a firewall there has begun "
                       "to reject it");
    }
    if (expire(repeat_at_))
        repeat(now);
    for (Path &path : session_.paths.all()) {
        if (expire(path.arrivals.ack_at))
            path.arrivals.ack_now = true;
        if (expire(path.timers.check_at) && state_ == State::established) [[unlikely]]
            monitor_.check(path, now);
        if (path.timers.probe_at <= now && session_.paths.has_several()) [[unlikely]] {
            monitor_.on_overdue(path, now);
            link_.due.include(*this);
            adopt_mtu();
        }
        if (transmitter_.on_deadline(path, now) || path.arrivals.ack_now)
            link_.due.include(*this);
    }
    // The peer may have all of a message, and have stopped polling before its ack got through.
    const auto is_answering = [](const Path &path) {
        return path.recovery.in_flight() != 0 && path.timers.probes < probes_before_copying;
    };
    if (session_.queue.borrows() && session_.paths.in_flight() != 0 &&
        !session_.paths.find_if(is_answering) && link_.ports.release_tails(false) &&
        session_.queue.copy_borrowed())
        bulk_sink->on_returned(*this, std::exchange(lent_until_, 0));
}

} // namespace weft::net
