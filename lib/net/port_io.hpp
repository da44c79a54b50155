// SPDX-License-Identifier: BSD-3-Clause
// One port as the transport uses it: counted, and with what it sends to itself turned around.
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
    Result<Route> route(const Ip &remote, std::uint16_t remote_port) const;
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
        const bool is_own = to.port == traits.port && to.remote == traits.ip && traits.listens;
        const std::size_t taken = is_own ? loop(datagrams) : port->send(to, datagrams);
        counters_.sent += taken;
        idle_for = {};
        dozes = false;
        return taken;
    }

    const std::unique_ptr<Port> port;
    const Port::Traits traits;
    Duration idle_for = Duration::max() / 2; ///< Since it last sent, or a path was kept on it.
    /// A socket that only listens is read once a tick: a system call would slow the other links.
    bool dozes = false;
    std::uint32_t overflows = 0; ///< Port::overflows(), and when that last changed.
    Instant overflowed_at = Instant::min();

private:
    std::size_t loop(std::span<const Datagram> datagrams);
    std::size_t receive_looped(std::span<Arrival> burst);

    Buffers &buffers_;
    Counters &counters_;
    BufferQueue looped_;
    BufferQueue lent_;
};

} // namespace weft::net
