// SPDX-License-Identifier: BSD-3-Clause
// The packets of datagram endpoints. They share the ports with connections, and nothing else. With
// no handshake, each sender draws a session at random, whose key follows from the job key.
#pragma once

#include "net/crypto/replay_window.hpp"
#include "net/link_state.hpp"

#include <map>

namespace weft::net {

class DatagramPort final : public link::DatagramPort {
public:
    explicit DatagramPort(LinkState &link) : link_(link), remembers_from_(link.clock.wall_time()) {}

    void deliver_to(EndpointIndex local, link::DatagramSink *sink) override;
    Result<link::DatagramRoute> route(const Address &remote) override;
    bool send(EndpointIndex local, const link::DatagramRoute &route, Bytes packet) override;

    void on_arrival(const Arrival &arrival);
    /// Whether any has come or gone, so that more may.
    bool in_use() const { return in_use_; }

private:
    using Session = wire::DatagramHeader::Session;
    using Place = std::pair<Ip, std::uint16_t>;

    struct Sender {
        Secret key;
        ReplayWindow<512> numbers = {};
    };
    struct Generation {
        std::map<Session, Sender> senders;
        Duration newest{}; ///< The latest time of sending among its datagrams.
    };

    /// It remembers this many of the latest sessions at least, and twice as many at most.
    static constexpr std::size_t remembered = 8192;

    Secret key_of(const Session &session) const
    {
        return hmac(link_.key.last()->datagrams, wire::bytes_of(session));
    }
    void begin_session(Duration now);
    bool send_to(const FourTuple &to, wire::DatagramHeader header, Bytes packet);
    /// Whether no other worker, and no earlier run of this one, can have taken it.
    bool is_meant_for_us(const wire::DatagramHeader &header, const FourTuple &path) const;
    /// Null if the session is not remembered.
    Sender *find(const Session &session);
    void remember(const wire::DatagramHeader &header, const Sender &sender, const FourTuple &path);
    void refuse(const Address &sender, std::uint8_t version);

    LinkState &link_;
    std::map<EndpointIndex, link::DatagramSink *> sinks_;
    bool in_use_ = false;

    Session session_;
    std::uint32_t last_ticket_ = 0; ///< Of the session before.
    std::uint32_t sent_ = 0;        ///< In this session.
    Cipher sealer_;
    std::map<Place, std::uint32_t> tickets_; ///< Those of other workers.

    Generation recent_;
    Generation older_;
    Duration remembers_from_; ///< A datagram that was sent earlier may have been taken before.
    std::optional<Session> opener_session_;
    Cipher opener_;
};

} // namespace weft::net
