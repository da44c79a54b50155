// SPDX-License-Identifier: BSD-3-Clause
#include "net/handshake.hpp"

#include "runtime/log.hpp"
#include "runtime/result.hpp"

namespace weft::net {
namespace {

using wire::Greeting;
using wire::Offer;
using wire::PacketType;
using wire::Refusal;
using State = Connection::State;
using Basis = ConnectionTable::Basis;

bool shares_version(const Greeting &greeting)
{
    return greeting.oldest_version <= wire::network_version &&
           wire::network_version <= greeting.newest_version;
}

MutableBytes room_of(Offer &offer) { return std::as_writable_bytes(std::span(&offer, 1)); }

bool is_well_formed(const Offer &offer, const Greeting &greeting)
{
    return offer.connection == greeting.sender && offer.worker == greeting.worker &&
           offer.ips.count >= 1 && offer.ips.is_valid();
}

Greeting greeting_for(PacketType type, const Connection &connection)
{
    return {.type = type,
            .sender = connection.origin.id,
            .from = connection.origin.local,
            .to = connection.origin.remote};
}

} // namespace

link::ChannelPtr Handshake::begin(EndpointIndex local, EndpointIndex remote, const Contact &contact)
{
    const FourTuple &tuple = contact.tuple;
    Connection &connection = table_.add(
        {.id = {},
         .local = local,
         .remote = remote,
         .tuple = tuple,
         .first_sequence = link_.options.first_sequence.value_or(
             static_cast<std::uint32_t>(link_.options.random())),
         .max_datagram = static_cast<std::uint16_t>(std::min(contact.longest, max_datagram))});
    link::ChannelPtr channel(&connection);
    table_.add_name(connection, tuple.remote, tuple.port, Basis::in_use);
    return channel;
}

Result<link::ChannelPtr> Handshake::connect(EndpointIndex local, const Address &remote)
{
    if (const Result<DerivedKeys> &keys = link_.key.load(); !keys)
        return keys.error();
    const Contact contact = WEFT_TRY(find_contacts(link_, remote, Contacts::best)).front();
    const FourTuple &tuple = contact.tuple;
    link::ChannelPtr channel = begin(local, remote.context, contact);
    auto &connection = static_cast<Connection &>(*channel);
    connection.was_dialled = true;
    connection.attempt = std::make_unique<Attempt>(remote, link_.clock.now());
    // That worker may connect first, from an address that this side cannot reach.
    if (remote.worker != WorkerId{})
        table_.set_worker(connection, remote.worker);
    connection.greet(State::resolving,
                     greetings_.build(greeting_for(PacketType::hello, connection)), tuple);
    aliases.review_named({tuple.remote, tuple.port, remote.context, local});
    return channel;
}

void Handshake::on_greeting(const Arrival &arrival, Instant now)
{
    Counters::Drops &dropped = link_.counters.dropped;
    const std::optional<Greeting> greeting = wire::decode_greeting(arrival.bytes);
    if (!greeting)
        ++dropped.malformed;
    else if (greeting->checksum != wire::greeting_checksum(arrival.bytes))
        ++dropped.corrupt;
    else if (greeting->type != PacketType::hello && greeting->type != PacketType::join)
        on_answer({*greeting, arrival.bytes, arrival.path});
    else if (mac_checks_.allows(now))
        on_request({*greeting, arrival.bytes, arrival.path}, now);
    else
        ++dropped.refused;
}

// The listener's side

Connection *Handshake::counterpart_of(const Heard &request) const
{
    const Greeting &greeting = request.greeting;
    Connection *found = table_.find(greeting.worker, greeting.from, greeting.to);
    table_.for_each_named(request.name(), Basis::in_use, [&](Connection &each) {
        if (!found && each.attempt && !each.attempt->wanted.is_behind_nat)
            found = &each;
    });
    return found;
}

Refusal Handshake::objection_to(const Heard &request, Instant now)
{
    if (!shares_version(request.greeting))
        return Refusal::version;
    if (!link_.key.last() && !(key_file_reads_.allows(now) && link_.key.load()))
        return Refusal::no_key;
    return greetings_.is_authentic(request.greeting, request.datagram) ? Refusal::none
                                                                       : Refusal::job_key;
}

void Handshake::on_request(const Heard &request, Instant now)
{
    const Greeting &greeting = request.greeting;
    const bool is_join = greeting.type == PacketType::join;
    const Refusal objection = objection_to(request, now);
    if (!(objection != Refusal::none ? refusals_ : is_join ? joins_ : hellos_).allows(now)) {
        ++link_.counters.dropped.refused;
        return;
    }
    if (objection != Refusal::none)
        return refuse(request, objection);
    Connection *current = counterpart_of(request);
    if (current && current->state() == State::established &&
        current->peers_id() == greeting.sender) {
        ++link_.counters.dropped.duplicate;
        if (is_join)
            current->repeat_greeting(request.from);
        return;
    }
    if (!current && !listening_.contains(greeting.to))
        return refuse(request, Refusal::no_endpoint);
    // A replayed join gets no further than this: its sender is not there to answer.
    const wire::Tag cookie = cookies_.make(greeting, request.from);
    if (!is_join || !are_equal(cookie, greeting.cookie))
        return answer(request, {.type = PacketType::challenge,
                                .asked_ip = wire::fold(link_.ports.local_ip(request.from)),
                                .cookie = cookie});
    on_join(request, current);
}

void Handshake::on_join(const Heard &join, Connection *current)
{
    const Greeting &greeting = join.greeting;
    Noise noise(link_.key.last()->handshake, Greetings::prologue_of(greeting));
    Offer peer;
    if (!noise.read_first(join.noise_message(), room_of(peer)) || !is_well_formed(peer, greeting)) {
        ++link_.counters.dropped.unauthentic;
        return;
    }
    if (!greetings_.suits(peer))
        return refuse(join, Refusal::link);
    // In each of these cases the join is dropped, and its sender repeats it.
    const bool is_behind_nat = has_crossed_nat(join, peer);
    if (current && !current->is_connecting())
        return current->on_gone("it gave up this connection and began another");
    // If both sides have sent a join, that of the lower one counts.
    if (current && current->state() == State::joining &&
        table_.worker_of(*current) == peer.worker &&
        std::pair(link_.worker, greeting.to) < std::pair(peer.worker, greeting.from))
        return;
    if (!current && !clear_way_for(join, peer, is_behind_nat))
        return;

    const Result<Route> route = link_.ports.of(join.from).route(join.from.remote, join.from.port);
    if (!route) {
        ++link_.counters.dropped.refused;
        return;
    }
    link::ChannelPtr accepted =
        current ? link::ChannelPtr()
                : begin(greeting.to, greeting.from, {join.from, route->longest});
    Connection &connection = current ? *current : static_cast<Connection &>(*accepted);
    Offer own = greetings_.offer(connection.origin, join.from);
    own.features |= is_behind_nat ? Offer::sees_nat : 0U;
    const std::optional<Noise::Reply> reply =
        noise.write_second(draw<Secret>(link_.options.random), wire::bytes_of(own));
    if (!reply) {
        ++link_.counters.dropped.unauthentic;
        return;
    }
    Greeting head = greeting_for(PacketType::welcome, connection);
    head.receiver = peer.connection;
    std::vector<std::byte> welcome = greetings_.build(head, reply->message);
    Agreement agreement = agree(connection, join, peer, reply->keys);
    agreement.is_peer_behind_nat = is_behind_nat;
    if (current)
        link_.events.identified(connection, peer.worker);
    else
        link_.events.accepted(
            std::move(accepted), greeting.to,
            {.host = {},
             .ip = join.from.remote,
             .port = link_.ports.of(join.from).traits.is_stream ? greeting.port : join.from.port,
             .context = greeting.from,
             .is_behind_nat = is_behind_nat,
             .worker = peer.worker});
    establish(connection, std::move(agreement), std::move(welcome));
}

bool Handshake::has_crossed_nat(const Heard &join, const Offer &peer) const
{
    const FourTuple &from = join.from;
    if (!link_.ports.of(from).traits.is_stream)
        return from.port != join.greeting.port ||
               std::ranges::count(peer.ips.all(), from.remote) == 0;
    // Both ends of a forwarded port may be loopback addresses.
    if (from.remote.is_loopback())
        return !std::ranges::all_of(peer.ips.all(), is_local);
    return std::ranges::count(peer.ips.all(), from.remote) == 0;
}

bool Handshake::clear_way_for(const Heard &join, const Offer &peer, bool is_behind_nat)
{
    bool is_clear = true;
    // A NAT may give an address to another client while the first still lives.
    table_.for_each_named(join.name(), Basis::in_use, [&](Connection &old) {
        if (old.is_connecting() || old.state() > State::failing ||
            !old.tuple().has_same_remote(join.from) || (is_behind_nat && !old.was_dialled))
            return;
        old.on_gone("it has restarted");
        is_clear = false;
    });
    // The user may know it by another name, and is to get that handle with its first message.
    for (const Ip &ip : peer.ips.all()) {
        const Name name{ip, join.greeting.port, join.greeting.from, join.greeting.to};
        if (name == join.name() || !is_clear)
            continue;
        link_.events.claimed(name.local, {.host = {},
                                          .ip = ip,
                                          .port = name.port,
                                          .context = name.remote,
                                          .worker = peer.worker});
        is_clear = !aliases.is_unresolved(name);
    }
    return is_clear;
}

void Handshake::answer(const Heard &request, Greeting greeting)
{
    greeting.receiver = request.greeting.sender;
    greeting.from = request.greeting.to;
    greeting.to = request.greeting.from;
    link_.ports.send_alone(request.from, greetings_.build(greeting));
}

void Handshake::refuse(const Heard &request, Refusal why)
{
    ++link_.counters.dropped.refused;
    answer(request, {.type = PacketType::refusal, .refusal = why});
    if (why == Refusal::no_endpoint || !link_.warnings.allows(link_.clock.now()))
        return;
    static const Log log("net");
    log.warning(
        "refused {}: {}",
        to_string(Address{{}, request.from.remote, request.from.port, request.greeting.from}),
        why == Refusal::no_key ? link_.key.last().error().message
                               : greetings_.explain(why, request.greeting));
}

// The connector's side

void Handshake::on_answer(const Heard &answer)
{
    Counters::Drops &dropped = link_.counters.dropped;
    const Greeting &greeting = answer.greeting;
    Connection *connection = table_.find(greeting.receiver);
    if (!connection || !connection->attempt) {
        ++dropped.stale;
        // The listener has made a connection that no one wants any more.
        if (!connection && greeting.type == PacketType::welcome &&
            link_.resets.allows(link_.clock.now()))
            link_.send_reset(answer.from, greeting.receiver);
        return;
    }
    const auto rejection = [&] {
        return Error{WEFT_ERR_REJECTED, greetings_.explain(greeting.refusal, greeting)};
    };
    // Another host may have one of the addresses that the peer was said to have.
    const Address &wanted = connection->attempt->wanted;
    const bool is_stranger = !wanted.other_ips.empty() && greeting.worker != wanted.worker &&
                             answer.from.remote != wanted.ip;
    if (!connection->has_greeted(answer.from) || is_stranger) {
        ++dropped.foreign;
    } else if (!shares_version(greeting) || !greetings_.is_authentic(greeting, answer.datagram)) {
        // A peer of another version or key can prove nothing, so its refusal has to be believed.
        if (greeting.type == PacketType::refusal && connection->state() == State::resolving)
            return connection->expect_refusal(rejection());
        if (greeting.type == PacketType::refusal)
            connection->suspect(
                "it has restarted with another job key, or another release of Weft");
        ++dropped.unauthentic;
    } else if (greeting.type == PacketType::challenge) {
        on_challenge(*connection, answer);
    } else if (greeting.type == PacketType::welcome) {
        on_welcome(*connection, answer);
    } else if (greeting.refusal == Refusal::no_endpoint) {
        connection->forget_refusal();
        connection->suspect(
            "the worker there has no such endpoint; check the number after the slash");
    } else if (greeting.refusal == Refusal::link) {
        connection->fail(rejection());
    } else {
        ++dropped.stale; // It has our key, so someone changed the request that it refuses.
    }
    aliases.review_paused();
}

// Someone on the path could show our hello to another worker of the job, and pass its challenge off
// as the peer's. A forwarded port looks just the same, so the true peer gets time to answer first.
// So it does if another worker has the first of its addresses.
bool Handshake::is_from_dialled(Connection &connection, const Heard &challenge) const
{
    const Greeting &greeting = challenge.greeting;
    std::optional<Instant> &from = connection.attempt->trusts_forwarding_from;
    const Address &wanted = connection.attempt->wanted;
    if (greeting.asked_ip == wire::fold(challenge.from.remote) &&
        greeting.port == challenge.from.port &&
        (wanted.other_ips.empty() || greeting.worker == wanted.worker)) {
        from = Instant::max();
        return true;
    }
    const Instant now = link_.clock.now();
    from = from.value_or(now + answer_grace);
    return now >= *from || greeting.worker == wanted.worker;
}

void Handshake::on_challenge(Connection &connection, const Heard &challenge)
{
    Attempt &attempt = *connection.attempt;
    const Connection::Origin &origin = connection.origin;
    const WorkerId worker = challenge.greeting.worker;
    const bool is_other_way = !connection.tuple().has_same_remote(challenge.from);
    if (connection.state() == State::joining &&
        (is_other_way ? !connection.is_greeting_overdue() || worker != table_.worker_of(connection)
                      : challenge.greeting.cookie == attempt.cookie)) {
        ++link_.counters.dropped.duplicate;
        return;
    }
    connection.forget_refusal();
    if (!is_from_dialled(connection, challenge)) {
        ++link_.counters.dropped.foreign;
        return;
    }
    if (attempt.wanted.is_behind_nat && attempt.wanted.worker != worker)
        return connection.fail(make_error(
            WEFT_ERR_UNREACHABLE,
            "its NAT has given that address to another worker; wait for it to connect again"));
    link_.events.identified(connection, worker);
    // One that only expects that worker may be waiting at an address which leads nowhere.
    if (Connection *other = table_.find(worker, origin.remote, origin.local, &connection);
        other && other->state() == State::resolving)
        link_.events.merged(*other, connection);
    else if (other)
        return other->state() == State::failing ? void() : link_.events.merged(connection, *other);
    table_.set_worker(connection, worker);

    const Offer own = greetings_.offer(origin, challenge.from);
    // The address may be a name of this very endpoint.
    if (worker == link_.worker && origin.remote == origin.local) {
        const auto key = draw<Secret>(link_.options.random);
        connection.prepare_paths(own, challenge.from, challenge.from.port);
        return establish(connection, agree(connection, challenge, own, {key, key}), {});
    }
    Greeting join = greeting_for(PacketType::join, connection);
    join.port = link_.ports.number();
    join.cookie = challenge.greeting.cookie;
    // The cookie is no part of the Noise message, so a welcome for any of our joins will do.
    if (!attempt.noise) {
        Noise noise(link_.key.last()->handshake, Greetings::prologue_of(join));
        attempt.first_message =
            noise.write_first(draw<Secret>(link_.options.random), wire::bytes_of(own));
        attempt.noise = std::move(noise);
        attempt.offered_at = challenge.from;
    }
    connection.greet(State::joining, greetings_.build(join, attempt.first_message), challenge.from);
    attempt.cookie = join.cookie;
}

void Handshake::on_welcome(Connection &connection, const Heard &welcome)
{
    const std::optional<Noise> &noise = connection.attempt->noise;
    Offer peer;
    const std::optional<SessionKeys> keys =
        noise ? noise->read_second(welcome.noise_message(), room_of(peer)) : std::nullopt;
    if (!keys || !is_well_formed(peer, welcome.greeting)) {
        ++link_.counters.dropped.unauthentic;
        return;
    }
    Agreement agreement = agree(connection, welcome, peer, *keys);
    connection.prepare_paths(peer, welcome.from, welcome.greeting.port);
    link_.events.identified(connection, peer.worker);
    establish(connection, std::move(agreement), {});
}

// Both sides

Agreement Handshake::agree(Connection &connection, const Heard &heard, const Offer &peer,
                           const SessionKeys &keys)
{
    table_.set_worker(connection, peer.worker);
    table_.set_peers_id(connection, peer.connection);
    table_.add_name(connection, heard.from.remote, heard.from.port, Basis::in_use);
    for (const Ip &ip : peer.ips.all())
        if (ip != heard.from.remote || heard.greeting.port != heard.from.port)
            table_.add_name(connection, ip, heard.greeting.port, Basis::claimed);
    return {peer, heard.from,
            PacketProtection(greetings_.protection_with(peer), keys, link_.options.key_lifetime)};
}

void Handshake::establish(Connection &connection, Agreement agreement,
                          std::vector<std::byte> welcome)
{
    cookies_.revoke(agreement.peer.worker, agreement.tuple, connection.origin.remote,
                    connection.origin.local);
    connection.establish(std::move(agreement), std::move(welcome));
    aliases.review(connection);
    aliases.review_paused();
}

} // namespace weft::net
