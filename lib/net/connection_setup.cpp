// SPDX-License-Identifier: BSD-3-Clause
// Repeating a connection's greeting until it is answered, and establishing it.
#include "net/connection.hpp"

namespace weft::net {
namespace {

using namespace std::chrono_literals;

constexpr Duration first_greeting_interval = 1ms;
constexpr Duration longest_greeting_interval = 100ms;
// The first contact has this many tries to itself.
constexpr unsigned greetings_alone = 3;
// A peer that computes is silent too, and a stream costs both sides a descriptor.
constexpr Duration silence_before_streams = 200ms;

} // namespace

void Connection::greet(State state, std::vector<std::byte> greeting, const FourTuple &to)
{
    Path &path = session_.paths.first();
    if (path.tuple.has_same_remote(to))
        time_greeting();
    state_ = state;
    greeting_ = std::move(greeting);
    path.tuple = to;
    repeats_ = 0;
    suspicion_ = {};
    fails_at_ = Instant::max();
    greeted_at_ = link_.clock.now();
    repeat(greeted_at_);
}

bool Connection::has_greeted(const FourTuple &at) const
{
    const auto is_there = [&](const Contact &contact) { return contact.tuple.has_same_remote(at); };
    return tuple().has_same_remote(at) ||
           (attempt && std::ranges::any_of(attempt->contacts, is_there));
}

bool Connection::is_greeting_overdue() const { return repeats_ > greetings_alone; }

// The handshake often sees the path before a job's traffic has filled its queues.
void Connection::time_greeting()
{
    if (repeats_ == 1)
        session_.paths.first().recovery.add_round_trip(link_.clock.now() - greeted_at_);
}

void Connection::repeat_greeting(const FourTuple &to)
{
    if (!greeting_.empty())
        link_.ports.send_alone(to, greeting_);
}

// A join that goes there gets a new challenge, since its cookie is for another address.
void Connection::greet_other_contacts(Instant now)
{
    if (attempt->contacts.empty() || attempt->contacts_as_of != link_.ports.changes())
        if_memory_allows([&] {
            if (Result<std::vector<Contact>> all =
                    find_contacts(link_, attempt->wanted, Contacts::all))
                attempt->contacts = std::move(*all);
            attempt->contacts_as_of = link_.ports.changes();
        });
    const bool tries_streams =
        now >= greeted_at_ + silence_before_streams || link_.ports.of(tuple()).traits.is_stream;
    for (const Contact &contact : attempt->contacts)
        if (!contact.tuple.has_same_remote(tuple()) && (tries_streams || !contact.tuple.dials))
            repeat_greeting(contact.tuple);
}

void Connection::repeat(Instant now)
{
    if (!is_connecting())
        return repeat_close(now);
    repeat_greeting(tuple());
    if (repeats_ >= greetings_alone)
        greet_other_contacts(now);
    // The jitter parts the peers of a job that all started at the same moment.
    const Duration first = std::max(first_greeting_interval,
                                    state_ == State::joining
                                        ? session_.paths.first().recovery.round_trip.probe_timeout()
                                        : Duration{});
    const Duration interval = backed_off(first, repeats_++, longest_greeting_interval);
    const auto jitter =
        static_cast<Duration::rep>(std::uint64_t(origin.id) * repeats_ >> 32 & 0xff);
    repeat_at_ = now + interval + interval * jitter / 1024;
    schedule();
}

void Connection::on_untimely(const wire::PacketHeader &header, const FourTuple &from, Instant now)
{
    count_drop(&Counters::Drops::stale);
    // While connecting, data has overtaken the welcome, and will come again. But a peer that
    // probes is counting our silence, and may give up before our next repeat.
    if (is_connecting() && header.type == wire::PacketType::probe && has_greeted(from)) {
        repeat_at_ = std::min(repeat_at_, now + first_greeting_interval);
        schedule();
    } else if (!is_connecting() && link_.resets.allows(now)) {
        link_.send_reset(from, origin.id);
    }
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
    const Instant now = link_.clock.now();
    Path &path = session_.paths.first();
    session_.has_joined = welcome.empty();
    const bool is_offered_way =
        !attempt || !session_.has_joined || attempt->offered_at.has_same_remote(agreement.tuple);
    if (session_.has_joined)
        time_greeting();
    state_ = State::established;
    attempt.reset();
    session_.protection = std::move(agreement.protection);
    session_.peer = peer.connection;
    session_.window.start_at(peer.first_sequence);
    peer_negotiates_ = (peer.features & wire::Offer::negotiates) != 0;
    is_behind_nat_ = (peer.features & wire::Offer::sees_nat) != 0;
    is_peer_behind_nat_ = agreement.is_peer_behind_nat;
    heard_at_ = greeted_at_ = active_at_ = now;
    session_.point(path, agreement.tuple);
    path.tuple.single_datagrams = (peer.features & wire::Offer::single_datagrams) != 0;
    path.peers_reset_token = peer.reset_token;
    path.start(peer.max_datagram, peer.queue_depth, now);
    path.health = {.state = PathState::up,
                   .since = now,
                   .answered_at = now,
                   .checked_at = now,
                   .doubted_at = {}};
    session_.paths.on_state_changed();
    monitor_.announced_version = link_.ports.ip_version();
    repeats_ = 0;
    repeat_at_ = fails_at_ = Instant::max();
    silence_.reset();
    suspicion_ = {};
    greeting_ = std::move(welcome);
    repeat_greeting(path.tuple);
    if_memory_allows([&] {
        // The offer described this side's end of another path.
        if (!is_offered_way)
            monitor_.check(path, now);
        finder_.review(now);
    });
    schedule();
}

} // namespace weft::net
