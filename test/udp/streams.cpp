// SPDX-License-Identifier: BSD-3-Clause
// How many descriptors a TCP port spends on streams that have brought it no peer.
#include "common/sockets/address.hpp"
#include "net/host.hpp"
#include "tcp/port.hpp"
#include "udp/namespace.hpp"

namespace weft::test {
namespace {

/// It stands still, so that no stream expires.
struct StoppedClock final : Clock {
    Instant now() const override { return Instant(std::chrono::seconds(1)); }
};

std::uint64_t open_streams(const net::Port &port)
{
    StatsRow row;
    port.report(row);
    return value_in(row, "streams");
}

TEST(a_tcp_port_keeps_64_unanswered_streams_and_256_without_a_connection)
{
    const StoppedClock clock;
    Host host({{}, Ip::v4(0), 7400}, {}, clock);
    const OwnNamespace space;
    const auto port = must(tcp::open_port({.is_named = true}, host.setup()));

    // Each address of 127.0.0.0/8 leads to the port itself, which answers nothing.
    const std::array<std::byte, 32> bytes{};
    const net::Datagram datagram{bytes};
    for (std::uint32_t number = 1; number <= 640; ++number)
        port->send(
            {.remote = Ip::v4(0x7f000100 + number), .local = {}, .port = 7400, .dials = true},
            {&datagram, 1});
    CHECK_EQ(open_streams(*port), 64U);

    const auto target = sockets::SocketAddress::of(AF_INET, Ip::loopback(), 7400);
    std::vector<Descriptor> callers;
    while (callers.size() < 300) {
        callers.push_back(Descriptor::open(socket, AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
        CHECK_EQ(connect(callers.back().get(), &target.any, target.size()), 0);
    }
    std::array<net::Arrival, 32> burst;
    while (port->receive(burst) != 0 || !port->is_drained()) {
    }
    CHECK_EQ(open_streams(*port), 256U);
}

} // namespace
} // namespace weft::test
