// SPDX-License-Identifier: BSD-3-Clause
// The packets of datagram endpoints. They share the port with connections, and nothing else.
#pragma once

#include "reliable/hub.hpp"

#include <map>

namespace weft::reliable {

class Datagrams final : public link::DatagramPort {
public:
    explicit Datagrams(Hub &hub) : hub_(hub) {}

    void deliver_to(EndpointIndex local, link::DatagramSink *sink) override;
    Result<std::size_t> route(const Address &remote) override;
    bool send(EndpointIndex local, const Address &remote, Bytes packet) override;

    void on_arrival(Bytes datagram, const Path &from);
    /// Whether any has come or gone, so that more may.
    bool in_use() const { return in_use_; }

private:
    Ip ip_of(const Address &remote) const;
    void warn_of_key(const Address &sender);

    Hub &hub_;
    std::map<EndpointIndex, link::DatagramSink *> sinks_;
    bool in_use_ = false;
};

} // namespace weft::reliable
