// SPDX-License-Identifier: BSD-3-Clause
// Single packets outside any channel, for links whose medium has them.
#pragma once

#include "runtime/address.hpp"
#include "runtime/segments.hpp"

namespace weft::link {

class DatagramSink {
public:
    /// Called from Link::receive(). The bytes last until it returns.
    virtual void on_packet(const Address &sender, Bytes packet) = 0;

protected:
    ~DatagramSink() = default;
};

/// The way that datagrams take to one address.
struct DatagramRoute {
    Address to;
    std::uint8_t via;    ///< The link's own choice.
    std::size_t longest; ///< Of a packet.
};

class DatagramPort {
public:
    /// What comes for the context goes to `sink`, or with null nowhere.
    virtual void deliver_to(EndpointIndex local, DatagramSink *sink) = 0;

    /// WEFT_ERR_UNREACHABLE as from Link::connect. It may be slow.
    virtual Result<DatagramRoute> route(const Address &remote) = 0;

    /// Sends it once. False if the port is full.
    virtual bool send(EndpointIndex local, const DatagramRoute &route, Bytes packet) = 0;

protected:
    ~DatagramPort() = default;
};

} // namespace weft::link
