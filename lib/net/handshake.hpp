// SPDX-License-Identifier: BSD-3-Clause
// Makes connections between endpoints that share a job key. A hello and its challenge tell the
// connector which worker has an address, and cost the listener no memory. A join and its welcome
// carry the Noise handshake.
#pragma once

#include "net/aliases.hpp"
#include "net/crypto/cookies.hpp"
#include "net/greetings.hpp"

namespace weft::net {

class Handshake {
public:
    Handshake(LinkState &link, ConnectionTable &table, const link::Setup &setup)
        : aliases(link, table), link_(link), table_(table), greetings_(link, setup),
          cookies_(link.options.random)
    {
    }

    void listen(EndpointIndex context) { listening_.insert(context); }
    void stop_listening(EndpointIndex context) { listening_.erase(context); }
    Result<link::ChannelPtr> connect(EndpointIndex local, const Address &remote);
    void on_greeting(const Arrival &arrival, Instant now);

    Aliases aliases;

private:
    struct Heard {
        wire::Greeting greeting;
        Bytes datagram;
        const FourTuple &from;

        Bytes noise_message() const { return datagram.subspan(sizeof greeting); }
        Name name() const { return {from.remote, from.port, greeting.from, greeting.to}; }
    };

    // The listener's side.
    void on_request(const Heard &request, Instant now);
    /// Why its sender has not proved the job key, if it has not.
    wire::Refusal objection_to(const Heard &request, Instant now);
    void on_join(const Heard &join, Connection *current);
    /// The connection that a request's sender is to have, if this side has begun one.
    Connection *counterpart_of(const Heard &request) const;
    /// False if the join has to wait, for the worker to hear of another connection first.
    bool clear_way_for(const Heard &join, const wire::Offer &peer, bool is_behind_nat);
    /// Whether it has come from another address than its sender's own.
    bool has_crossed_nat(const Heard &join, const wire::Offer &peer) const;
    void answer(const Heard &request, wire::Greeting greeting);
    void refuse(const Heard &request, wire::Refusal why);

    // The connector's.
    void on_answer(const Heard &answer);
    void on_challenge(Connection &connection, const Heard &challenge);
    /// Whether it is from the worker that has the dialled address, as far as this side can tell.
    bool is_from_dialled(Connection &connection, const Heard &challenge) const;
    void on_welcome(Connection &connection, const Heard &welcome);

    link::ChannelPtr begin(EndpointIndex local, EndpointIndex remote, const Contact &contact);
    /// Takes all the memory that the connection needs, so that establishing it cannot fail.
    Agreement agree(Connection &connection, const Heard &heard, const wire::Offer &peer,
                    const SessionKeys &keys);
    void establish(Connection &connection, Agreement agreement, std::vector<std::byte> welcome);

    LinkState &link_;
    ConnectionTable &table_;
    Greetings greetings_;
    Cookies cookies_;
    std::set<EndpointIndex> listening_;
    // Each has a limit of its own, so that a flood of one kind does not keep the others out.
    RateLimit mac_checks_{std::chrono::microseconds(10), 4096};
    RateLimit refusals_{std::chrono::microseconds(100), 1024};
    RateLimit hellos_{std::chrono::microseconds(100), 1024};
    RateLimit joins_{std::chrono::microseconds(100), 1024};
    RateLimit key_file_reads_{std::chrono::milliseconds(100), 1};
};

} // namespace weft::net
