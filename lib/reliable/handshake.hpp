// SPDX-License-Identifier: BSD-3-Clause
// Hello, challenge, join, welcome: makes connections, between endpoints that share a job key.
#pragma once

#include "reliable/cookies.hpp"
#include "reliable/directory.hpp"

#include <set>

namespace weft::reliable {

class Handshake {
public:
    Handshake(Hub &hub, Directory &directory, const link::Setup &setup);

    void listen(EndpointIndex context) { listening_.insert(context); }
    void stop_listening(EndpointIndex context) { listening_.erase(context); }

    Result<link::ChannelPtr> connect(EndpointIndex local, const Address &remote);
    void on_greeting(const wire::Greeting &greeting, const Path &from);

private:
    // The listener's side.
    void on_request(const wire::Greeting &request, const Path &from);
    void on_proven_join(const wire::Greeting &join, const Pair &pair, const Path &from);
    void welcome(const Connection &connection);
    void refuse(const wire::Greeting &request, const Path &from, wire::Refusal why);
    wire::Greeting answer(wire::PacketType type, const wire::Greeting &request) const;

    // The connector's.
    void on_answer(const wire::Greeting &answer, const Path &from);
    void on_challenge(Connection &connection, const wire::Greeting &challenge, const Path &from);

    Result<Connection *> begin(const Pair &pair, const Path &path);
    bool shares_version(const wire::Offer &peer) const;
    std::string explain(wire::Refusal why, const wire::Offer &peer) const;

    Hub &hub_;
    Directory &directory_;
    link::Events &events_;
    wire::Offer common_; ///< What all our offers have in common.
    Cookies cookies_;
    std::set<EndpointIndex> listening_;
};

} // namespace weft::reliable
