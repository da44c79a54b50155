// SPDX-License-Identifier: BSD-3-Clause
#include "udp/port.hpp"

#include "common/sockets/routes.hpp"
#include "runtime/result.hpp"
#include "runtime/text.hpp"
#include "udp/receiver.hpp"
#include "udp/sender.hpp"

namespace weft::udp {
namespace {

// What the kernel charges a socket for a full Ethernet frame.
constexpr std::size_t bytes_per_datagram = 2304;

class SocketPort final : public net::Port {
public:
    SocketPort(const Config &config, Socket socket, sockets::Routes routes, Mapping memory)
        : checksum_(config.checksum), routes_(std::move(routes)), socket_(std::move(socket)),
          sender_(socket_, bounces_, config.offload),
          receiver_(socket_, routes_, bounces_, std::move(memory), config.offload)
    {
    }

    Traits traits() const override
    {
        const auto granted = static_cast<std::size_t>(socket_.get(SOL_SOCKET, SO_RCVBUF));
        return {.ip = routes_.public_ip(),
                .port = socket_.bound().port(),
                // The kernel frees a quarter of the buffer at a time.
                .queue_depth = granted / bytes_per_datagram * 3 / 4,
                .detects_corruption = !checksum_,
                .descriptor = socket_.descriptor(),
                .is_socket = true,
                .driver = "udp"};
    }

    Result<net::Route> route(const Ip &remote) override { return routes_.route(remote); }
    std::vector<net::LocalIp> ips() const override { return routes_.ips(); }
    std::vector<net::Route> other_routes(const Ip &remote) override
    {
        return routes_.other_routes(remote);
    }
    bool has_changed() override { return routes_.has_changed(); }

    std::size_t receive(std::span<net::Arrival> burst) override
    {
        const std::size_t count = receiver_.receive(burst);
        if (!routes_.has_names()) [[likely]]
            return count;
        const auto is_excluded = [this](const net::Arrival &each) {
            return !routes_.admits(each.path.local);
        };
        const std::size_t dropped = std::ranges::remove_if(burst.first(count), is_excluded).size();
        excluded_ += dropped;
        return count - dropped;
    }

    bool is_drained() const override { return receiver_.is_drained(); }
    std::uint32_t overflows() const override { return receiver_.overflows(); }

    std::size_t send(const net::FourTuple &path, std::span<const net::Datagram> datagrams) override
    {
        return sender_.send(path, datagrams);
    }

    void report(StatsRow &row) const override
    {
        row.count("dropped_by_kernel", socket_.drops())
            .level("socket_buffer", socket_.granted(SO_RCVBUF));
        if (routes_.has_names())
            row.count("dropped_other_interface", excluded_);
    }

private:
    bool checksum_;
    std::uint64_t excluded_ = 0;
    sockets::Routes routes_;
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
    sockets::Routes routes = WEFT_TRY(sockets::Routes::open(
        socket->bound(), config.interfaces.value_or(setup.settings.interfaces)));
    Mapping memory =
        WEFT_TRY(Mapping::anonymous(Receiver::slots * Receiver::slot_size, setup.placement));
    return std::unique_ptr<net::Port>(std::make_unique<SocketPort>(
        config, std::move(*socket), std::move(routes), std::move(memory)));
}

StatsTable probe_host(const Config &config, std::string_view driver)
{
    const Result<Socket> socket = Socket::open({}, 0, config.buffer);
    if (!socket)
        return {lacking(driver, socket.error())};
    const Result<sockets::Routes> routes =
        sockets::Routes::open(socket->bound(), config.interfaces.value_or(""));
    if (!routes)
        return {lacking(driver, routes.error())};
    const Ip ip = routes->public_ip();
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
