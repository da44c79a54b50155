// SPDX-License-Identifier: BSD-3-Clause
// The port as the transport uses it: counted, and with what it sends to itself turned around.
#pragma once

#include "net/buffers.hpp"
#include "net/counters.hpp"

#include <memory>

namespace weft::net {

class PortIo {
public:
    PortIo(std::unique_ptr<Port> opened, Buffers &buffers, Counters &counters)
        : port(std::move(opened)), traits(port->traits()), buffers_(buffers), counters_(counters)
    {
    }

    /// As Port::route, which need not know the way to itself.
    Result<std::size_t> route(const Ip &remote, std::uint16_t remote_port) const;
    /// Answers would come from another address than "any".
    Ip destination(const Ip &remote) const { return remote.is_any() ? traits.ip : remote; }
    Ip local_ip(const FourTuple &tuple) const { return destination(tuple.local); }
    bool is_drained() const { return looped_.empty() && port->is_drained(); }

    std::size_t receive(std::span<Arrival> burst)
    {
        if (!looped_.empty() || !lent_.empty()) [[unlikely]]
            return receive_looped(burst);
        return port->receive(burst);
    }

    std::size_t send(const FourTuple &to, std::span<const Datagram> datagrams)
    {
        const bool is_own = to.port == traits.port && to.remote == traits.ip;
        const std::size_t taken = is_own ? loop(datagrams) : port->send(to, datagrams);
        counters_.sent += taken;
        return taken;
    }

    /// For a datagram that no congestion control covers. False if the port is full.
    bool send_alone(FourTuple to, Bytes bytes)
    {
        to.ecn = false;
        const Datagram datagram{bytes};
        return send(to, {&datagram, 1}) == 1;
    }

    const std::unique_ptr<Port> port;
    const Port::Traits traits;

private:
    std::size_t loop(std::span<const Datagram> datagrams);
    std::size_t receive_looped(std::span<Arrival> burst);

    Buffers &buffers_;
    Counters &counters_;
    BufferQueue looped_;
    BufferQueue lent_;
};

} // namespace weft::net
