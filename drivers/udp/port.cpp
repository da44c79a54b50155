// SPDX-License-Identifier: BSD-3-Clause
#include "udp/port.hpp"

#include "runtime/text.hpp"
#include "udp/receiver.hpp"
#include "udp/routes.hpp"
#include "udp/sender.hpp"

namespace weft::udp {
namespace {

// What the kernel charges a socket for a full Ethernet frame.
constexpr std::size_t bytes_per_datagram = 2304;

class SocketPort final : public net::Port {
public:
    SocketPort(const Config &config, Socket socket, Mapping memory)
        : checksum_(config.checksum), socket_(std::move(socket)),
          sender_(socket_, bounces_, config.offload),
          receiver_(socket_, bounces_, std::move(memory), config.offload)
    {
    }

    Traits traits() const override
    {
        const Ip bound = socket_.bound().ip();
        const auto granted = static_cast<std::size_t>(socket_.get(SOL_SOCKET, SO_RCVBUF));
        return {.ip = bound.is_any() ? public_ip(socket_.family() == AF_INET6) : bound,
                .port = socket_.bound().port(),
                // The kernel frees a quarter of the buffer at a time.
                .queue_depth = granted / bytes_per_datagram * 3 / 4,
                .detects_corruption = !checksum_,
                .descriptor = socket_.descriptor()};
    }

    Result<std::size_t> route(const Ip &remote) override
    {
        return udp::route(socket_.bound().ip(), remote);
    }

    std::size_t receive(std::span<net::Arrival> burst) override { return receiver_.receive(burst); }

    bool is_drained() const override { return receiver_.is_drained(); }
    std::uint32_t overflows() const override { return receiver_.overflows(); }

    std::vector<Ip> ips() const override
    {
        const Ip bound = socket_.bound().ip();
        return bound.is_any() ? public_ips(socket_.family() == AF_INET6) : std::vector{bound};
    }

    std::size_t send(const net::FourTuple &path, std::span<const net::Datagram> datagrams) override
    {
        return sender_.send(path, datagrams);
    }

    void report(StatsRow &row) const override
    {
        row.count("dropped_by_kernel", socket_.drops())
            .level("socket_buffer", socket_.granted(SO_RCVBUF));
    }

private:
    bool checksum_;
    Socket socket_;
    IcmpErrors bounces_;
    Sender sender_;
    Receiver receiver_;
};

} // namespace

Result<std::unique_ptr<net::Port>> open_port(const Config &config, const link::Setup &setup)
{
    Result<Socket> socket = Socket::open(setup.address.ip, setup.address.port, config.buffer);
    if (!socket && setup.outbound_only)
        socket = Socket::open(setup.address.ip, 0, config.buffer);
    if (!socket)
        return socket.error();
    Result<Mapping> memory =
        Mapping::anonymous(Receiver::slots * Receiver::slot_size, setup.placement);
    if (!memory)
        return memory.error();
    return std::unique_ptr<net::Port>(
        std::make_unique<SocketPort>(config, std::move(*socket), std::move(*memory)));
}

StatsTable examine_host(const Config &config, std::string_view driver)
{
    const Result<Socket> socket = Socket::open({}, 0, config.buffer);
    if (!socket)
        return {lacking(driver, socket.error())};
    const Ip ip = public_ip(socket->family() == AF_INET6);
    const std::size_t granted = std::min(socket->granted(SO_RCVBUF), socket->granted(SO_SNDBUF));
    constexpr std::string_view buffers = "socket buffers";
    return {ip.is_loopback()
                ? limited(driver, "this host has no address but loopback",
                          "ip address add IP/PREFIX dev INTERFACE; ip link set INTERFACE up")
                : offered(driver, fmt::format("other hosts reach it at {}", to_string(ip))),
            granted >= config.buffer
                ? offered(buffers, fmt::format("{} each way", size_text(granted)))
                : limited(buffers,
                          fmt::format("the kernel grants {} of {}, which slows udp",
                                      size_text(granted), size_text(config.buffer)),
                          fmt::format("sysctl -w net.core.rmem_max={} net.core.wmem_max={}",
                                      config.buffer, config.buffer))};
}

} // namespace weft::udp
