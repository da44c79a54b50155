// SPDX-License-Identifier: BSD-3-Clause
#include "net/connection.hpp"

#include "runtime/text.hpp"

namespace weft::net {
namespace {

using namespace std::chrono_literals;
using wire::PacketHeader;
using wire::PacketType;
using Drops = Counters::Drops;

constexpr Duration first_greeting_interval = 1ms;
constexpr Duration longest_greeting_interval = 100ms;
constexpr unsigned close_tries = 8;
constexpr Duration first_close_interval = 1ms;
constexpr Duration longest_close_interval = 8ms;
constexpr Duration mtu_search_interval = 60s;
// An idle peer is probed, to learn whether its port still exists.
constexpr Duration idle_before_keepalive = 10s;
constexpr Duration keepalive_interval = 3s;
// A NAT keeps a mapping that is in use for much longer than this.
constexpr Duration idle_before_rebinding = 1s;
// How long the true peer has to contradict an ICMP error, which anyone could send.
constexpr Duration icmp_grace = 100ms;
// A gap that shows this soon after our port has overflowed is put down to that.
constexpr Duration overflow_memory = 10ms;
// After this many tail probes the peer is not polling, and the user's buffers wait no longer.
constexpr unsigned probes_before_copying = 3;

} // namespace

Connection::Connection(LinkState &link, const Origin &from)
    : Channel(link::min_packet_size), origin(from), link_(link),
      queue_(link.buffers, from.first_sequence), window_(link.buffers, link.inbox, *this),
      path_(from.tuple, queue_)
{
    borrows = true;
}

Connection::~Connection()
{
    stop_traffic();
    link_.timed.exclude(*this);
    link_.finished.exclude(*this);
}

void Connection::schedule()
{
    if (transmitter_.is_port_full) [[unlikely]]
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
    if (queue_.never_sent() >= Transmitter::batch_size && !had_turn_ &&
        path_.recovery.room() != 0) {
        const std::size_t waiting = queue_.never_sent();
        is_writing_ = true;
        transmit(link_.clock.now());
        is_writing_ = false;
        had_turn_ = queue_.never_sent() != waiting;
        if (had_turn_)
            link_.due.include(*this);
    }
    if (queue_.never_sent() >= Transmitter::batch_size)
        return nullptr;
    if (queue_.never_sent() + path_.recovery.in_flight() >= 2 && link_.buffers.over_budget())
        [[unlikely]]
        return nullptr;
    Buffer *buffer = link_.buffers.take(capacity);
    lacks_buffer_since_ =
        buffer ? Instant::max() : std::min(lacks_buffer_since_, link_.clock.now());
    return buffer;
}

bool Connection::open_packet(std::size_t length)
{
    const std::size_t capacity = std::max(length, packet_size_);
    Buffer *buffer =
        capacity <= max_datagram - protection_.overhead() ? take_buffer(capacity) : nullptr;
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
    queue_.push(*packet);
    return lent_until_ = queue_.end();
}

void Connection::seal()
{
    if (!open_)
        return;
    open_->length = static_cast<std::uint16_t>(open_length());
    if (open_->length == 0)
        link_.buffers.give_back(*open_);
    else
        queue_.push(*open_);
    open_ = nullptr;
    cursor_ = limit_ = nullptr;
    flush_owed_ = false;
}

void Connection::flush()
{
    flush_owed_ = open_ != nullptr;
    if (flush_owed_ || queue_.has_ready())
        transmit(link_.clock.now());
}

void Connection::transmit(Instant now)
{
    do {
        if (flush_owed_ && (open_length() == 0 || transmitter_.has_room(now)))
            seal();
    } while (transmitter_.send_batch(is_writing_ || open_ != nullptr, now));
    if (flush_owed_ && !transmitter_.is_port_full)
        path_.recovery.congestion.on_limited();
    schedule();
}

void Connection::serve(Instant now)
{
    transmitter_.is_port_full = had_turn_ = false;
    // A receipt that overtook the answer to a probe would say that the probe was lost.
    if (path_.arrivals.longest_probe != 0) [[unlikely]]
        transmitter_.send_ack();
    if (flush_owed_ || queue_.has_ready())
        transmit(now);
    if (path_.arrivals.ack_now)
        transmitter_.send_ack();
    schedule();
}

// Receiving

bool Connection::may_have_moved_to(const FourTuple &from, Instant now) const
{
    // The first port may always return, in case the move was a copy that won a race.
    return state_ == State::established && from.remote == path_.tuple.remote &&
           (now >= heard_at_ + idle_before_rebinding || from.port == origin.tuple.port);
}

void Connection::on_untimely(const PacketHeader &header, Instant now)
{
    count_drop(&Drops::stale);
    // While connecting, data has overtaken the welcome, and will come again. But a peer that
    // probes is counting our silence, and may give up before our next repeat.
    if (is_connecting() && header.type == PacketType::probe) {
        repeat_at_ = std::min(repeat_at_, now + first_greeting_interval);
        schedule();
    } else if (!is_connecting() && link_.resets.allows(now)) {
        link_.send_reset(path_.tuple, origin.id);
    }
}

void Connection::on_packet(const PacketHeader &header, const Arrival &arrival, Instant now)
{
    if (!path_.tuple.has_same_remote(arrival.path) && !may_have_moved_to(arrival.path, now))
        [[unlikely]]
        return count_drop(&Drops::foreign);
    if (state_ != State::established && state_ != State::closing) [[unlikely]]
        return on_untimely(header, now);
    Arrivals &arrivals = path_.arrivals;
    const std::uint64_t number = wire::expand(header.number, arrivals.numbers.largest());
    if (header.path != 0) [[unlikely]]
        return count_drop(&Drops::malformed);
    if (!arrivals.numbers.is_new(number)) [[unlikely]]
        return count_drop(&Drops::duplicate);
    const PacketOpener opener{link_, protection_, window_,
                              state_ == State::established ? this : nullptr};
    const std::optional<OpenedPacket> packet = opener.open(header, number, arrival.bytes);
    if (!packet) [[unlikely]]
        return count_drop(protection_.encrypts() ? &Drops::unauthentic : &Drops::corrupt);
    if (state_ == State::closing) [[unlikely]] {
        transmitter_.send_close(close_code_);
        count_drop(&Drops::stale);
        return header.type == PacketType::close ? end() : void();
    }
    if (!on_receipt(header, *packet, now)) [[unlikely]]
        return count_drop(&Drops::stale);

    if (number > arrivals.numbers.largest())
        path_.tuple.port = arrival.path.port;
    silence_.reset();
    heard_at_ = now;
    fails_at_ = Instant::max();
    suspicion_ = {};
    if (!greeting_.empty()) [[unlikely]]
        greeting_ = std::vector<std::byte>();
    link_.due.include(*this);
    if (header.type == PacketType::data && !on_data(header, *packet, now)) [[unlikely]]
        return;
    if (number > arrivals.numbers.largest() + 1 && now < link_.overflowed_at + overflow_memory)
        [[unlikely]]
        arrivals.overflow_acks = 4;
    arrivals.numbers.add(number);
    if (arrival.is_marked) [[unlikely]]
        ++arrivals.marks;
    if (header.type == PacketType::probe) [[unlikely]] {
        arrivals.longest_probe =
            std::max(arrivals.longest_probe, static_cast<std::uint32_t>(arrival.bytes.size()));
        arrivals.ack_now = true;
    } else if (header.type == PacketType::close) [[unlikely]] {
        peer_close_code_ = packet->control.value;
        fail(make_error(WEFT_ERR_PEER_GONE, "it closed its endpoint"));
    }
}

bool Connection::on_receipt(const PacketHeader &header, const OpenedPacket &packet, Instant now)
{
    const wire::Control &control = packet.control;
    const std::uint64_t next_number = path_.recovery.next_number();
    const std::uint64_t largest = wire::expand(control.largest, next_number);
    const std::optional<std::uint64_t> position = queue_.position_of(control.next);
    const bool is_ack = header.type == PacketType::ack;
    const Bytes bitmap = is_ack ? packet.payload : Bytes();
    if (!position || largest >= next_number ||
        (!bitmap.empty() && bitmap.size() != wire::ack_bits / 8)) [[unlikely]]
        return false;
    if (is_ack && control.value >= min_datagram) [[unlikely]]
        path_.mtu.on_passed(control.value);
    const std::uint64_t acked_before = queue_.acked();
    transmitter_.on_receipt({*position, largest, control.marks, header.flags, bitmap}, now);
    adopt_mtu();
    if (acked_before < lent_until_ && acked_before != queue_.acked())
        bulk_sink->on_returned(*this, queue_.acked());
    return true;
}

bool Connection::on_data(const PacketHeader &header, const OpenedPacket &packet, Instant now)
{
    using enum ReceiveWindow::Verdict;
    Arrivals &arrivals = path_.arrivals;
    const ReceiveWindow::Verdict verdict = window_.accept(packet.control, packet.payload);
    if (verdict == in_order || verdict == out_of_order) [[likely]] {
        arrivals.data_at = now;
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

// Setting up

void Connection::greet(State state, std::vector<std::byte> greeting, const Ip &local)
{
    time_greeting();
    state_ = state;
    greeting_ = std::move(greeting);
    path_.tuple.local = local;
    repeats_ = 0;
    suspicion_ = {};
    fails_at_ = Instant::max();
    greeted_at_ = link_.clock.now();
    repeat(greeted_at_);
}

// The handshake often sees the path before a job's traffic has filled its queues.
void Connection::time_greeting()
{
    if (repeats_ == 1)
        path_.recovery.add_round_trip(link_.clock.now() - greeted_at_);
}

void Connection::repeat_greeting()
{
    if (!greeting_.empty())
        link_.io.send_alone(path_.tuple, greeting_);
}

void Connection::expect_refusal(Error refusal)
{
    attempt->refusal = std::move(refusal);
    fails_at_ = std::min(fails_at_, link_.clock.now() + answer_grace);
    schedule();
}

void Connection::forget_refusal()
{
    attempt->refusal.reset();
    fails_at_ = Instant::max();
}

void Connection::establish(Agreement agreement, std::vector<std::byte> welcome) noexcept
{
    const wire::Offer &peer = agreement.peer;
    if (welcome.empty())
        time_greeting();
    state_ = State::established;
    attempt.reset();
    protection_ = std::move(agreement.protection);
    transmitter_.peer = peer.connection;
    peers_reset_token_ = peer.reset_token;
    peer_negotiates_ = (peer.features & wire::Offer::negotiates) != 0;
    window_.start_at(peer.first_sequence);
    heard_at_ = greeted_at_ = link_.clock.now();
    path_.tuple = agreement.tuple;
    path_.tuple.single_datagrams = (peer.features & wire::Offer::single_datagrams) != 0;
    path_.tuple.ecn = true;
    path_.mtu.start(std::min(agreement.own.max_datagram, peer.max_datagram));
    path_.recovery.congestion.start(peer.queue_depth, heard_at_);
    repeats_ = 0;
    repeat_at_ = fails_at_ = Instant::max();
    silence_.reset();
    suspicion_ = {};
    greeting_ = std::move(welcome);
    repeat_greeting();
}

void Connection::repeat(Instant now)
{
    if (is_connecting()) {
        repeat_greeting();
        // The jitter parts the peers of a job that all started at the same moment.
        const Duration first = std::max(
            first_greeting_interval,
            state_ == State::joining ? path_.recovery.round_trip.probe_timeout() : Duration{});
        const Duration interval = backed_off(first, repeats_++, longest_greeting_interval);
        const auto jitter =
            static_cast<Duration::rep>(std::uint64_t(origin.id) * repeats_ >> 32 & 0xff);
        repeat_at_ = now + interval + interval * jitter / 1024;
    } else if (repeats_ == close_tries) {
        return end();
    } else {
        transmitter_.send_close(close_code_);
        const Duration interval =
            std::max(first_close_interval, path_.recovery.round_trip.probe_timeout());
        repeat_at_ = now + backed_off(interval, repeats_++, longest_close_interval);
    }
    schedule();
}

// Timers, and the peer's liveness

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
    if (expire(path_.arrivals.ack_at))
        path_.arrivals.ack_now = true;
    if (transmitter_.on_deadline(now) || path_.arrivals.ack_now)
        link_.due.include(*this);
    // The peer may have all of a message, and have stopped polling before its ack got through.
    if (transmitter_.unanswered_probes() >= probes_before_copying && queue_.borrows() &&
        queue_.copy_borrowed())
        bulk_sink->on_returned(*this, std::exchange(lent_until_, 0));
}

bool Connection::has_heard_peer() const
{
    return state_ == State::established || (state_ == State::joining && suspicion_.empty());
}

void Connection::check_liveness(Duration polled, Instant now)
{
    if (state_ > State::established)
        return;
    const bool connecting = is_connecting();
    since_mtu_search_ += connecting ? Duration{} : polled;
    if (since_mtu_search_ >= mtu_search_interval) {
        since_mtu_search_ = {};
        path_.mtu.search_again();
    }
    // Until then acknowledgements may free a buffer, and failing would lose what is in flight.
    if (awaited && queue_.empty() && lacks_buffer_since_ <= now - link_.settings.connect_timeout) {
        Buffer *trial = link_.buffers.take(packet_size_);
        if (!trial)
            return fail(make_error(WEFT_ERR_RESOURCE, "{}", link_.buffers.shortage().message));
        link_.buffers.give_back(*trial);
        lacks_buffer_since_ = Instant::max();
    }
    // Only messages count, and the engine marks those: no operation waits for a credit frame.
    if (!connecting && !awaited && delivered_to_mark()) {
        silence_.reset();
        if (now >= heard_at_ + idle_before_keepalive &&
            now >= kept_alive_at_ + keepalive_interval) {
            kept_alive_at_ = now;
            transmitter_.send_probe();
        }
        return;
    }
    Duration timeout = has_heard_peer() ? link_.settings.network_timeout() : Duration{};
    if (connecting)
        timeout = std::max(timeout, link_.settings.connect_timeout);
    const link::Silence::Verdict verdict = silence_.extend(polled, timeout);
    if (verdict == link::Silence::Verdict::death)
        give_up(timeout);
    else if (!connecting && verdict == link::Silence::Verdict::probe)
        transmitter_.send_probe();
}

void Connection::give_up(Duration timeout)
{
    if (attempt && attempt->refusal)
        return fail(std::move(*attempt->refusal));
    if (is_connecting())
        return fail(make_error(
            WEFT_ERR_UNREACHABLE, "no connection after {}: {}", to_string(timeout),
            suspicion_.empty() ? "nothing answers; check the address, and that firewalls pass UDP"
                               : suspicion_));
    fail(suspicion_.empty()
             ? link::peer_timeout_error(timeout, "dead, cut off or not polling")
             : make_error(WEFT_ERR_PEER_GONE, "silent for {}: {}", to_string(timeout), suspicion_));
}

bool Connection::has_just_sent(const PacketHeader &quoted) const
{
    const std::uint64_t number = wire::expand(quoted.number, path_.recovery.next_number());
    return quoted.connection == transmitter_.peer && number > path_.recovery.largest_acked() &&
           number < path_.recovery.next_number();
}

void Connection::on_port_closed(Instant now)
{
    if (state_ == State::closing)
        return end();
    if (state_ != State::established || fails_at_ != Instant::max())
        return;
    fails_at_ = now + icmp_grace + path_.recovery.round_trip.probe_timeout();
    transmitter_.send_probe();
    schedule();
}

void Connection::on_too_big(std::size_t fits)
{
    path_.mtu.on_too_big(fits);
    adopt_mtu();
}

// Ending

bool Connection::on_reset(const wire::Tag &token)
{
    if (!are_equal(token, peers_reset_token_)) {
        suspect(
            "another program answers at its address; it may have restarted with another job key");
        return false;
    }
    on_gone("it no longer knows this connection: it restarted, closed, or took this side for dead "
            "because it did not poll within peer_timeout");
    return true;
}

void Connection::on_gone(std::string_view evidence)
{
    if (state_ == State::closing)
        end();
    else if (state_ == State::established)
        fail(make_error(WEFT_ERR_PEER_GONE, "{}", evidence));
}

void Connection::fail(Error error)
{
    if (state_ == State::established)
        link_.send_reset(path_.tuple, origin.id);
    stop_traffic();
    state_ = State::failing;
    failure_ = std::move(error);
    link_.failed.push_back(*this);
}

Error Connection::take_failure()
{
    link_.failed.remove(*this);
    return std::move(failure_);
}

void Connection::shut_down()
{
    if (state_ == State::closing || state_ == State::over)
        return;
    link_.inbox.forget(*this);
    stop_traffic();
    if (state_ != State::established)
        return end();
    state_ = State::closing;
    ++link_.closing;
    repeats_ = 0;
    repeat(link_.clock.now());
}

void Connection::release()
{
    shut_down();
    released_ = true;
    if (state_ == State::over)
        link_.finished.push_back(*this);
}

void Connection::stop_traffic()
{
    seal();
    queue_.clear();
    path_.recovery.clear();
    window_.clear();
    transmitter_.stop();
    transmitter_.is_port_full = false;
    path_.arrivals.on_acknowledged();
    link_.due.exclude(*this);
    link_.paused.exclude(*this);
    attempt.reset();
    repeat_at_ = fails_at_ = Instant::max();
}

void Connection::end()
{
    link_.closing -= state_ == State::closing ? 1 : 0;
    link_.failed.exclude(*this);
    state_ = State::over;
    repeat_at_ = Instant::max();
    if (released_)
        link_.finished.push_back(*this);
}

// Reports

void Connection::report(StatsRow &row) const
{
    const LossRecovery &recovery = path_.recovery;
    const PathModel &model = recovery.congestion.model();
    row.count("packets_sent", recovery.next_number() - 1)
        .count("retransmitted", transmitter_.retransmitted);
    dropped_.report(row);
    if (state_ == State::established)
        row.level("encrypted", protection_.encrypts())
            .count("key_updates", protection_.key_updates());
    row.text("path",
             fmt::format("{} to {}", to_string(link_.io.local_ip(path_.tuple)),
                         to_string(Address{
                             .host = {}, .ip = path_.tuple.remote, .port = path_.tuple.port})));
    if (recovery.round_trip.is_measured())
        row.level("rtt_ns", static_cast<std::uint64_t>(recovery.round_trip.smoothed().count()))
            .level("base_rtt_ns", static_cast<std::uint64_t>(model.base().count()));
    row.level("window", recovery.congestion.window())
        .level("in_flight", recovery.in_flight())
        .level("packets_per_s", static_cast<std::uint64_t>(model.rate()))
        .count("lost", recovery.lost)
        .count("ecn_marks", recovery.marks)
        .level("packet_size", packet_size_);
    silence_.report(row);
}

link::BlockReason Connection::block_reason() const
{
    const std::string suspected = fmt::format("{}{}", suspicion_.empty() ? "" : ": ", suspicion_);
    if (is_connecting())
        return {true, "an answer to the handshake" + suspected, {}};
    if (transmitter_.is_port_full)
        return {false, "room in the port's transmit queue", {}};
    link::BlockReason found{false, "the peer's acknowledgements" + suspected, {}};
    if (path_.recovery.room() == 0)
        found.limit =
            fmt::format("a congestion window of {} packets", path_.recovery.congestion.window());
    else if (link_.buffers.over_budget())
        found.limit = fmt::format("{} of packet buffers for the link", size_text(Buffers::budget));
    else if (lacks_buffer_since_ != Instant::max())
        found = {false, "memory for a packet", link_.buffers.shortage().message};
    return found;
}

} // namespace weft::net
