// SPDX-License-Identifier: BSD-3-Clause
// The port as the rest of the layer uses it: counted, and turning around what we send to ourselves.
#pragma once

#include "reliable/buffers.hpp"
#include "reliable/link.hpp"
#include "wire/packet.hpp"

namespace weft::reliable {

class Gateway {
public:
    Gateway(std::unique_ptr<Port> port, Buffers &buffers, Counters &counters);

    const Port::Traits &traits() const { return traits_; }
    Result<std::size_t> route(const Ip &remote, std::uint16_t port);
    void tick(Instant now) { port_->tick(now); }
    void report(StatsRow &row) const { port_->report(row); }
    std::size_t input(std::span<rte_mbuf *> packets) { return port_->input(packets); }
    bool is_drained() const { return !has_looped() && port_->is_drained(); }

    std::size_t receive(std::span<Arrival> burst)
    {
        if (has_looped() || !lent_.empty()) [[unlikely]]
            return receive_looped(burst);
        return port_->receive(burst);
    }

    std::size_t send(const Path &path, std::span<const Bytes> datagrams)
    {
        const bool own = path.port == traits_.port && path.remote == traits_.ip;
        const std::size_t taken = own ? loop(datagrams) : port_->send(path, datagrams);
        counters_.sent += taken;
        return taken;
    }

    /// Puts the header in front of the payload, and a checksum in it if its flags ask for one.
    /// False if the port is full.
    bool send(const Path &path, const wire::PacketHeader &header, Bytes payload = {});
    /// A probe, padded to `length`.
    bool send_padded(const Path &path, const wire::PacketHeader &header, std::size_t length);

    // These are repeated if need be, so a full port is as good as a loss.
    void send(const Path &path, wire::Greeting greeting);
    /// Says that we have no connection of this id.
    void send_reset(const Path &path, wire::ConnectionId ours);

private:
    bool has_looped() const { return !looped_.empty(); }
    std::size_t loop(std::span<const Bytes> datagrams);
    std::size_t receive_looped(std::span<Arrival> burst);

    std::unique_ptr<Port> port_;
    Port::Traits traits_;
    Buffers &buffers_;
    Counters &counters_;
    BufferQueue looped_;
    BufferQueue lent_;
};

} // namespace weft::reliable
