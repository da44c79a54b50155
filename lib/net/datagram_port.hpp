// SPDX-License-Identifier: BSD-3-Clause
// The packets of datagram endpoints. They share the port with connections, and nothing else. With
// no handshake, each sender draws a session at random, whose key follows from the job key.
#pragma once

#include "link/datagram.hpp"
#include "net/crypto/replay_window.hpp"
#include "net/link_state.hpp"

#include <map>

namespace weft::net {

class DatagramPort final : public link::DatagramPort {
public:
    explicit DatagramPort(LinkState &link) : link_(link) {}

    void deliver_to(EndpointIndex local, link::DatagramSink *sink) override;
    Result<std::size_t> route(const Address &remote) override;
    bool send(EndpointIndex local, const Address &remote, Bytes packet) override;

    void on_arrival(const Arrival &arrival);
    /// Whether any has come or gone, so that more may.
    bool in_use() const { return in_use_; }

private:
    using Session = wire::DatagramHeader::Session;
    struct Sender {
        Secret key;
        ReplayWindow<512> numbers = {};
    };
    /// It remembers this many of the latest sessions at least, and twice as many at most.
    static constexpr std::size_t remembered = 8192;

    Secret key_of(const Session &session) const
    {
        return hmac(link_.key.last()->datagrams, session);
    }
    /// Null if the session is not remembered.
    Sender *find(const Session &session);
    void remember(const Session &session, const Sender &sender);
    void refuse(const Address &sender, std::uint8_t version);

    LinkState &link_;
    std::map<EndpointIndex, link::DatagramSink *> sinks_;
    bool in_use_ = false;

    Session session_{};
    std::uint32_t sent_ = 0; ///< In that session. 0 if there is none yet.
    Cipher sealer_;

    std::map<Session, Sender> recent_;
    std::map<Session, Sender> older_;
    std::optional<Session> opener_session_;
    Cipher opener_;
};

} // namespace weft::net
