// SPDX-License-Identifier: BSD-3-Clause
// A bound UDP socket with the options that the driver needs, for one IP version or both.
#pragma once

#include "common/sockets/address.hpp"
#include "runtime/descriptor.hpp"

namespace weft::udp {

using sockets::SocketAddress;

class Socket {
public:
    /// On "any" it serves both IP versions, or IPv4 on a host without IPv6. The kernel picks the
    /// port if it is 0, and may grant less than `buffer` bytes each way.
    static Result<Socket> open(const Ip &ip, std::uint16_t port, std::size_t buffer);

    /// One like it on another port, only for sending.
    Result<Socket> open_spare() const;

    int descriptor() const { return descriptor_.get(); }
    int family() const { return bound_.any.sa_family; }
    const SocketAddress &bound() const { return bound_; }

    /// Linux has this option only for a whole socket.
    void omit_checksums(bool omits)
    {
        if (std::exchange(omits_checksums_, omits) != omits)
            set(SOL_SOCKET, SO_NO_CHECK, omits);
    }
    /// False if the kernel does not know the option.
    bool set(int level, int option, int value) const;
    /// 0 if it does not.
    int get(int level, int option) const;

    /// Of the bytes asked for with SO_RCVBUF or SO_SNDBUF. The kernel reports twice as many.
    std::size_t granted(int option) const
    {
        return static_cast<std::size_t>(get(SOL_SOCKET, option)) / 2;
    }
    /// Datagrams that found the buffer full, or had a wrong checksum.
    std::uint32_t drops() const;

private:
    explicit Socket(Descriptor descriptor) : descriptor_(std::move(descriptor)) {}
    static Result<Socket> open_bound(const Ip &ip, std::uint16_t port, std::size_t buffer);
    void set_options(int family, bool any_address, std::size_t buffer) const;

    Descriptor descriptor_;
    Descriptor reservation_;
    SocketAddress bound_;
    bool omits_checksums_ = false;
};

} // namespace weft::udp
