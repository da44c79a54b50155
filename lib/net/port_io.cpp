// SPDX-License-Identifier: BSD-3-Clause
#include "net/port_io.hpp"

namespace weft::net {

Result<Route> PortIo::route(const Ip &remote, std::uint16_t remote_port) const
{
    Result<Route> found = port->route(remote);
    if (!found && remote == traits.ip && remote_port == traits.port)
        return Route{ethernet_datagram};
    return found;
}

std::size_t PortIo::loop(std::span<const Datagram> datagrams)
{
    for (const Datagram &datagram : datagrams) {
        if (Buffer *copy = buffers_.take(datagram.size())) {
            copy->length = static_cast<std::uint16_t>(datagram.size());
            wire::Writer(copy->data()).put_bytes(datagram.head).put_bytes(datagram.tail);
            looped_.push_back(*copy);
        }
    }
    return datagrams.size();
}

// Takes turns with the port, so that neither can starve the other.
std::size_t PortIo::receive_looped(std::span<Arrival> burst)
{
    std::size_t count = 0;
    if (!lent_.empty()) {
        buffers_.give_back(lent_);
        if (count = port->receive(burst); count > 0)
            return count;
    }
    for (; !looped_.empty() && count < burst.size(); ++count) {
        Buffer &datagram = *looped_.pop_front();
        lent_.push_back(datagram);
        burst[count] = {datagram.bytes(), {traits.ip, traits.ip, traits.port}};
    }
    return count;
}

} // namespace weft::net
