// SPDX-License-Identifier: BSD-3-Clause
#include "reliable/connection.hpp"
#include "runtime/text.hpp"

namespace weft::reliable {
namespace {

using namespace std::chrono_literals;
using wire::PacketHeader;
using wire::PacketType;

constexpr Duration first_greeting_interval = 1ms;
constexpr Duration longest_greeting_interval = 100ms;

constexpr unsigned close_tries = 8;
constexpr Duration first_close_interval = 1ms;
constexpr Duration longest_close_interval = 8ms;

constexpr Duration mtu_search_interval = 60s;
// An idle peer is probed, to learn whether its port still exists. A probe or its bounce may be
// lost.
constexpr Duration idle_before_keepalive = 10s;
constexpr Duration keepalive_interval = 3s;

static_assert(sizeof(Connection) <= 1088);

} // namespace

Connection::Connection(Hub &hub, const Pair &pair, const Path &path, const wire::Offer &offer)
    : Channel(link::min_packet_size), hub_(hub), path_(path),
      send_(hub.buffers, offer.first_sequence), receive_(hub.buffers, hub.inbox, *this),
      pair_(pair), offer_(offer)
{
}

Connection::~Connection()
{
    stop_traffic();
    hub_.timed.exclude(*this);
    hub_.finished.exclude(*this);
}

void Connection::greet(const wire::Greeting &greeting, const Ip &local)
{
    time_greeting();
    greeting_ = greeting;
    path_.local = local;
    retries_ = 0;
    suspicion_ = {};
    greeted_at_ = hub_.clock.now();
    repeat_greeting(greeted_at_);
}

// The handshake often sees the path before a job's traffic has filled its queues.
void Connection::time_greeting()
{
    if (retries_ == 1)
        send_.add_round_trip(hub_.clock.now() - greeted_at_);
}

void Connection::repeat_greeting(Instant now)
{
    hub_.gateway.send(path_, greeting_);
    // The jitter parts the peers of a job that all started at the same moment.
    const Duration interval =
        backed_off(first_greeting_interval, retries_++, longest_greeting_interval);
    const auto jitter = static_cast<Duration::rep>(hub_.options.random() % 256);
    set_deadline(retry_at_, now + interval + interval * jitter / 1024);
}

void Connection::establish(const wire::Offer &peer, const Path &path)
{
    state_ = State::established;
    peer_ = peer;
    path_ = path;
    path_.single_datagrams = (peer.features & wire::Offer::single_datagrams) != 0;
    retries_ = 0;
    retry_at_ = Instant::max();
    silence_.reset();
    heard_at_ = hub_.clock.now();
    suspicion_ = {};
    if ((offer_.features | peer.features) & wire::Offer::checksums)
        header_flags_ = PacketHeader::checksummed;
    receive_.start_at(peer.first_sequence);
    send_.limit_to(std::min<std::uint32_t>(peer.queue_depth, wire::sequence_window));
    mtu_.start(std::min(offer_.max_datagram, peer.max_datagram));
}

void Connection::on_deadline(Instant now)
{
    const auto expire = [now](Instant &when) {
        return when <= now && std::exchange(when, Instant::max()) <= now;
    };
    if (expire(ack_at_)) {
        ack_now_ = true;
        hub_.due.include(*this);
    }
    if (expire(loss_at_)) {
        detect_losses(now);
        hub_.due.include(*this);
    }
    if (expire(resume_at_))
        hub_.due.include(*this);
    if (!expire(retry_at_))
        return;
    if (state_ == State::connecting)
        repeat_greeting(now);
    else if (state_ == State::closing)
        repeat_close(now);
    else if (send_.in_flight() > 0)
        send_tail_probe(now);
}

bool Connection::has_heard_peer() const
{
    return state_ == State::established ||
           (state_ == State::connecting && greeting_.type == PacketType::join &&
            suspicion_.empty());
}

void Connection::keep_alive(Instant now)
{
    if (now < heard_at_ + idle_before_keepalive || now < kept_alive_at_ + keepalive_interval)
        return;
    kept_alive_at_ = now;
    send_probe(header_size);
}

void Connection::check_liveness(Duration polled, Instant now)
{
    const bool connecting = state_ == State::connecting;
    if (!connecting && state_ != State::established)
        return;
    since_mtu_search_ += connecting ? Duration{} : polled;
    if (since_mtu_search_ >= mtu_search_interval) {
        since_mtu_search_ = {};
        mtu_.search_again();
    }
    // Until then acknowledgements may free a buffer, and failing would lose what is in flight.
    if (awaited && send_.empty() && lacks_buffer_since_ <= now - hub_.settings.connect_timeout) {
        Buffer *trial = hub_.buffers.take(header_size + packet_size_);
        if (!trial)
            return fail(make_error(WEFT_ERR_RESOURCE, "{}", hub_.buffers.shortage().message));
        hub_.buffers.give_back(*trial);
        lacks_buffer_since_ = Instant::max();
    }
    // Only messages count, and the engine marks those: no operation waits for a credit frame.
    if (!connecting && !awaited && !marked_) {
        silence_.reset();
        return keep_alive(now);
    }

    Duration timeout = has_heard_peer() ? hub_.settings.network_timeout() : Duration{};
    if (connecting)
        timeout = std::max(timeout, hub_.settings.connect_timeout);
    const link::Silence::Verdict verdict = silence_.extend(polled, timeout);
    if (verdict == link::Silence::Verdict::death)
        give_up(timeout);
    else if (!connecting && verdict == link::Silence::Verdict::probe)
        send_probe(header_size);
}

void Connection::give_up(Duration timeout)
{
    if (state_ == State::connecting)
        return fail(make_error(
            WEFT_ERR_UNREACHABLE, "no connection after {}: {}", to_string(timeout),
            suspicion_.empty() ? "nothing answers; check the address, and that firewalls pass UDP"
                               : suspicion_));
    fail(suspicion_.empty()
             ? link::peer_timeout_error(timeout, "dead, cut off or not polling")
             : make_error(WEFT_ERR_PEER_GONE, "silent for {}: {}", to_string(timeout), suspicion_));
}

void Connection::on_gone(std::string_view evidence)
{
    if (state_ == State::closing)
        end();
    else if (state_ == State::established)
        fail(make_error(WEFT_ERR_PEER_GONE, "{}", evidence));
}

void Connection::on_too_big(std::size_t fits)
{
    mtu_.on_too_big(fits);
    adopt_mtu();
}

void Connection::on_untimely_packet(const PacketHeader &header)
{
    count_drop(&Counters::Drops::stale);
    if (state_ == State::connecting) {
        // Data overtook the welcome, and will come again. But a peer that probes is counting our
        // silence, and may give up before our next repeat.
        if (header.type == PacketType::probe)
            hub_.gateway.send(path_, greeting_);
        return;
    }
    if (state_ != State::closing)
        return hub_.gateway.send_reset(path_, offer_.connection);
    hub_.gateway.send(path_, make_header(PacketType::close));
    if (header.type == PacketType::close)
        end();
}

void Connection::fail(Error error)
{
    if (state_ == State::established)
        hub_.gateway.send_reset(path_, offer_.connection);
    stop_traffic();
    state_ = State::failing;
    failure_ = std::move(error);
    hub_.failed.push_back(*this);
}

Error Connection::take_failure()
{
    hub_.failed.remove(*this);
    return std::move(failure_);
}

void Connection::shut_down()
{
    if (state_ == State::closing || state_ == State::over)
        return;
    hub_.inbox.forget(*this);
    stop_traffic();
    if (state_ != State::established)
        return end();
    state_ = State::closing;
    ++hub_.closing;
    retries_ = 0;
    repeat_close(hub_.clock.now());
}

void Connection::release()
{
    shut_down();
    released_ = true;
    if (state_ == State::over)
        hub_.finished.push_back(*this);
}

void Connection::repeat_close(Instant now)
{
    if (retries_ == close_tries)
        return end();
    hub_.gateway.send(path_, make_header(PacketType::close));
    const Duration interval = std::max(first_close_interval, send_.round_trip().probe_timeout());
    set_deadline(retry_at_, now + backed_off(interval, retries_++, longest_close_interval));
}

void Connection::stop_traffic()
{
    seal();
    send_.clear();
    receive_.clear();
    hub_.due.exclude(*this);
    ack_at_ = loss_at_ = resume_at_ = retry_at_ = Instant::max();
}

void Connection::end()
{
    hub_.closing -= state_ == State::closing ? 1 : 0;
    hub_.failed.exclude(*this);
    state_ = State::over;
    retry_at_ = Instant::max();
    if (released_)
        hub_.finished.push_back(*this);
}

} // namespace weft::reliable
