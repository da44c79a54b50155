// SPDX-License-Identifier: BSD-3-Clause
#include "reliable/handshake.hpp"

#include "runtime/log.hpp"

namespace weft::reliable {
namespace {

using wire::Greeting;
using wire::Offer;
using wire::PacketType;
using wire::Refusal;
using State = Connection::State;

Offer common_offer(const Hub &hub, const link::Setup &setup)
{
    const Port::Traits &port = hub.gateway.traits();
    Offer offer{};
    offer.incarnation = hub.options.random();
    offer.oldest_version = hub.options.oldest_version;
    offer.newest_version = hub.options.newest_version;
    if (!port.detects_corruption)
        offer.features |= Offer::checksums;
    if (port.needs_single_datagrams)
        offer.features |= Offer::single_datagrams;
    if (setup.negotiates)
        offer.features |= Offer::negotiates | (setup.falls_back ? 0U : Offer::insists);
    offer.queue_depth =
        static_cast<std::uint16_t>(std::min<std::size_t>(port.queue_depth, wire::sequence_window));
    offer.port = setup.address.port;
    return offer;
}

bool is_enough_for(const Offer &one, const Offer &other)
{
    return (other.features & Offer::insists) == 0 || (one.features & Offer::negotiates) != 0;
}

std::string versions(const Offer &offer)
{
    return offer.oldest_version == offer.newest_version
               ? std::to_string(offer.oldest_version)
               : fmt::format("{} to {}", offer.oldest_version, offer.newest_version);
}

} // namespace

Handshake::Handshake(Hub &hub, Directory &directory, const link::Setup &setup)
    : hub_(hub), directory_(directory), events_(setup.events), common_(common_offer(hub, setup)),
      cookies_(hub.options)
{
}

Result<link::ChannelPtr> Handshake::connect(EndpointIndex local, const Address &remote)
{
    // Answers would come from another address than "any".
    const Ip ip = remote.ip.is_any() ? hub_.gateway.traits().ip : remote.ip;
    const Pair pair{ip, remote.port, remote.context, local};
    if (directory_.find(pair))
        return Error{WEFT_ERR_INVALID,
                     "it is connected already under another name; use one address for one peer"};
    if (const Result<JobKey> &key = hub_.key.load(); !key)
        return key.error();
    const Result<Connection *> begun =
        begin(pair, {.remote = ip, .local = {}, .port = remote.port});
    if (!begun)
        return begun.error();
    link::ChannelPtr channel(*begun);
    (*begun)->greet({.type = PacketType::hello, .offer = (*begun)->offer()}, Ip{});
    return channel;
}

Result<Connection *> Handshake::begin(const Pair &pair, const Path &path)
{
    const Result<std::size_t> longest = hub_.gateway.route(path.remote, path.port);
    if (!longest)
        return longest.error();
    Offer offer = common_;
    offer.first_sequence =
        hub_.options.first_sequence.value_or(static_cast<std::uint32_t>(hub_.options.random()));
    offer.max_datagram = static_cast<std::uint16_t>(std::min(*longest, max_datagram));
    offer.from = pair.local;
    offer.to = pair.remote;
    cookies_.revoke(pair);
    return &directory_.add(pair, path, offer);
}

void Handshake::on_greeting(const Greeting &greeting, const Path &from)
{
    if (greeting.type == PacketType::hello || greeting.type == PacketType::join)
        on_request(greeting, from);
    else
        on_answer(greeting, from);
}

void Handshake::on_request(const Greeting &request, const Path &from)
{
    const Offer &offer = request.offer;
    const Pair pair{from.remote, offer.port, offer.from, offer.to};
    if (!shares_version(offer))
        return refuse(request, from, Refusal::version);
    if (!is_enough_for(offer, common_) || !is_enough_for(common_, offer))
        return refuse(request, from, Refusal::link);

    const Connection *current = directory_.find(pair);
    if (current && current->state() == State::established && current->comes_from_peer(from) &&
        current->peer().connection == offer.connection) {
        ++hub_.counters.dropped.duplicate;
        return welcome(*current);
    }
    if (!current && !listening_.contains(pair.local))
        return refuse(request, from, Refusal::no_endpoint);

    // A replayed join gets no further than this: its sender is not there to answer.
    if (request.type == PacketType::hello ||
        !cookies_.is_valid(request.cookie, pair, from, offer)) {
        Greeting challenge = answer(PacketType::challenge, request);
        challenge.cookie = cookies_.make(pair, from, offer);
        return hub_.gateway.send(from, challenge);
    }
    if (!hub_.key.load())
        return refuse(request, from, Refusal::no_key);
    if (!hub_.key.last()->verify(join_statement(offer, request.cookie), request.proof))
        return refuse(request, from, Refusal::job_key);
    on_proven_join(request, pair, from);
}

void Handshake::on_proven_join(const Greeting &join, const Pair &pair, const Path &from)
{
    Connection *current = directory_.find(pair);
    if (!current) {
        const Result<Connection *> begun = begin(pair, from);
        if (!begun) {
            ++hub_.counters.dropped.refused;
            return;
        }
        events_.accepted(link::ChannelPtr(*begun), pair.local, pair.address());
        directory_.establish(**begun, join.offer, from);
        welcome(**begun);
    } else if (current->state() == State::connecting) {
        // Both sides are connecting. Each takes the other's offer, so they agree with no tie-break.
        cookies_.revoke(pair);
        directory_.establish(*current, join.offer, from);
        welcome(*current);
    } else {
        // The worker must hear of the old channel's end first. The join will be repeated.
        current->on_gone(current->peer().incarnation == join.offer.incarnation
                             ? "it gave up this connection and began another"
                             : "it has restarted");
    }
}

void Handshake::welcome(const Connection &connection)
{
    const Offer &ours = connection.offer();
    hub_.gateway.send(connection.path(), Greeting{.type = PacketType::welcome,
                                                  .connection = connection.peer().connection,
                                                  .offer = ours,
                                                  .proof = hub_.key.last()->prove(
                                                      welcome_statement(ours, connection.peer()))});
}

void Handshake::refuse(const Greeting &request, const Path &from, Refusal why)
{
    ++hub_.counters.dropped.refused;
    Greeting refusal = answer(PacketType::refusal, request);
    refusal.refusal = why;
    hub_.gateway.send(from, refusal);

    if (why == Refusal::no_endpoint || !hub_.may_warn())
        return;
    static const Log log("reliable");
    const Pair pair{from.remote, request.offer.port, request.offer.from};
    log.warning("refused {}: {}", to_string(pair.address()),
                why == Refusal::no_key ? hub_.key.last().error().message
                                       : explain(why, request.offer));
}

Greeting Handshake::answer(PacketType type, const Greeting &request) const
{
    return {.type = type, .connection = request.offer.connection, .offer = common_};
}

void Handshake::on_answer(const Greeting &answer, const Path &from)
{
    Counters::Drops &dropped = hub_.counters.dropped;
    Connection *connection = directory_.find(answer.connection);
    if (!connection || connection->state() != State::connecting) {
        ++dropped.stale;
        // The listener has made a connection that no one wants any more.
        if (!connection && answer.type == PacketType::welcome)
            hub_.gateway.send_reset(from, answer.connection);
        return;
    }
    const auto reject = [&](Refusal why) {
        connection->fail({WEFT_ERR_REJECTED, explain(why, answer.offer)});
    };

    if (!connection->comes_from_peer(from))
        ++dropped.foreign;
    else if (!shares_version(answer.offer))
        reject(Refusal::version);
    else if (answer.type == PacketType::challenge)
        on_challenge(*connection, answer, from);
    else if (answer.refusal == Refusal::no_endpoint)
        connection->suspect(
            "the worker there has no such endpoint; check the number after the slash");
    else if (answer.type == PacketType::refusal)
        reject(answer.refusal);
    else if (!hub_.key.last()->verify(welcome_statement(answer.offer, connection->offer()),
                                      answer.proof))
        reject(Refusal::job_key);
    else {
        cookies_.revoke(connection->pair());
        directory_.establish(*connection, answer.offer, from);
    }
}

void Handshake::on_challenge(Connection &connection, const Greeting &challenge, const Path &from)
{
    if (challenge.cookie == connection.greeting().cookie) {
        ++hub_.counters.dropped.duplicate;
        return;
    }
    const Offer &offer = connection.offer();
    connection.greet({.type = PacketType::join,
                      .offer = offer,
                      .cookie = challenge.cookie,
                      .proof = hub_.key.last()->prove(join_statement(offer, challenge.cookie))},
                     from.local);
}

bool Handshake::shares_version(const Offer &peer) const
{
    return std::max(peer.oldest_version, common_.oldest_version) <=
           std::min(peer.newest_version, common_.newest_version);
}

std::string Handshake::explain(Refusal why, const Offer &peer) const
{
    if (why == Refusal::version)
        return fmt::format(
            "it speaks wire version {} and this side {}; run the same release of Weft on both",
            versions(peer), versions(common_));
    if (why == Refusal::job_key)
        return hub_.key.explain_mismatch();
    if (why == Refusal::no_key)
        return "it cannot use its job key file, and its log says why; mend that, or give both "
               "sides the same WEFT_JOB_KEY";
    if (why == Refusal::link)
        return (common_.features & Offer::insists) != 0
                   ? "it has no RDMA link, and this side has no other; add --vdev=weft_udp0 here"
                   : "it has only an RDMA link, and this side has none; add --vdev=weft_udp0 there";
    return "it refuses the connection for a reason that this release does not know; see its log";
}

} // namespace weft::reliable
