// SPDX-License-Identifier: BSD-3-Clause
// One TCP connection that carries datagrams. Each is its length, in two bytes, and then its bytes.
#pragma once

#include "common/sockets/address.hpp"
#include "net/port.hpp"

namespace weft::tcp {

using Length = std::uint16_t;

class Stream {
public:
    /// The most that one send() takes.
    static constexpr std::size_t most_bytes = std::size_t{66} << 10;

    /// Takes the memory that it needs. `socket` is connected, or connecting.
    Stream(Descriptor socket, const net::FourTuple &addresses);

    const Descriptor &socket() const { return socket_; }
    bool is_connected() const;
    bool has_unsent() const { return !unsent_.empty(); }

    /// As Port::send. It keeps what the kernel has no room for, and takes no more until that is
    /// gone.
    std::size_t send(std::span<const net::Datagram> datagrams);
    void flush();
    /// Reads into `room`, and returns the whole datagrams there, each after its length.
    Bytes receive(MutableBytes room);

    net::FourTuple tuple;
    bool has_received = false;
    bool has_ended = false;
    bool is_foreign = false; ///< It has ended because its bytes are not of this protocol.

private:
    Descriptor socket_;
    std::vector<std::byte> unsent_;
    std::vector<std::byte> partial_; ///< The start of a datagram that is still coming.
};

} // namespace weft::tcp
