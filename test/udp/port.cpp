// SPDX-License-Identifier: BSD-3-Clause
// Real sockets on loopback.
#include "udp/port.hpp"

#include "net/host.hpp"
#include "support/test.hpp"
#include "udp/sender.hpp"

#include <netinet/udp.h>
#include <poll.h>

#include <list>

namespace weft::test {
namespace {

class Loopback {
public:
    /// On a port that the kernel picks, unless one is given.
    Result<Host *> open(const Ip &ip, const udp::Config &config = {}, std::uint16_t port = 0,
                        bool outbound_only = false)
    {
        Host &host = hosts_.emplace_back(Address{{}, ip, port}, Settings{}, clock_);
        auto opened = udp::open_port(config, host.setup(outbound_only));
        if (!opened) {
            hosts_.pop_back();
            return opened.error();
        }
        if (port == 0)
            host.address.port = (*opened)->traits().port;
        host.attach(net::make_link(std::move(*opened), host.setup()));
        return &host;
    }

    Host &add(const Ip &ip = Ip::loopback(), const udp::Config &config = {})
    {
        return *must(open(ip, config));
    }

    void remove(const Host &host)
    {
        hosts_.remove_if([&](const Host &each) { return &each == &host; });
    }

    void run_until(const std::function<bool()> &done)
    {
        const Instant end = clock_.now() + std::chrono::minutes(1);
        while (!done() && clock_.now() < end)
            for (Host &host : hosts_)
                host.poll();
        CHECK(done());
    }

    /// Sends records of many lengths both ways.
    void exchange(Host &connector, Host &listener)
    {
        Stream &near = connector.connect(listener.address);
        run_until([&] { return !listener.streams.empty(); });
        Stream &far = listener.streams.back();
        for (std::size_t i = 0; i < 50; ++i) {
            for (Stream *stream : {&near, &far}) {
                stream->send(i, Stream::full);
                stream->send(3, Stream::shortest + 10 * i);
            }
        }
        run_until([&] {
            return near.finished() && far.finished() && far.read == near.written &&
                   near.read == far.written;
        });
        CHECK(far.longest_packet > 8000);
    }

private:
    Clock clock_;
    std::list<Host> hosts_;
};

Ip ipv6_loopback()
{
    Ip ip;
    ip.bytes.back() = 1;
    if (!udp::Socket::open(ip, 0, 1 << 16))
        skip("this host has no IPv6");
    return ip;
}

TEST(records_pass_with_each_setting)
{
    const udp::Config configs[] = {{}, {.offload = false}, {.checksum = true}, {.buffer = 1 << 16}};
    for (const udp::Config &config : configs) {
        Loopback loopback;
        loopback.exchange(loopback.add(Ip::loopback(), config), loopback.add());
    }
}

TEST(records_pass_over_ipv6)
{
    Loopback loopback;
    const Ip ip = ipv6_loopback();
    Host &connector = loopback.add(ip);
    loopback.exchange(connector, loopback.add(ip));
    const auto other_version = connector.link->connect({}, loopback.add().address);
    CHECK_CONTAINS(must_fail(other_version, WEFT_ERR_UNREACHABLE), "cannot reach 127.0.0.1");
}

TEST(a_port_in_use_is_refused_unless_any_will_do)
{
    Loopback loopback;
    const std::uint16_t port = loopback.add().address.port;
    CHECK_CONTAINS(must_fail(loopback.open(Ip::loopback(), {}, port), WEFT_ERR_ADDRESS_IN_USE),
                   std::to_string(port));

    Host &listener = loopback.add();
    loopback.exchange(*must(loopback.open(Ip::loopback(), {}, port, true)), listener);
    // The port that was taken is another worker's, so it is no name for this one.
    CHECK(listener.streams[0].remote.port != port && !listener.streams[0].remote.is_behind_nat);
}

TEST(a_closed_port_ends_its_connection_and_no_other)
{
    Loopback loopback;
    Host &sender = loopback.add();
    Host &leaving = loopback.add();
    Host &staying = loopback.add();
    loopback.exchange(sender, leaving);
    // A channel that is never released says no goodbye.
    [[maybe_unused]] const link::Channel *abandoned = leaving.streams[0].channel.release();
    loopback.remove(leaving);

    Stream &orphan = sender.streams[0];
    orphan.send(100, Stream::full);
    loopback.exchange(sender, staying);
    loopback.run_until([&] { return orphan.failure.has_value(); });
    CHECK_CONTAINS(orphan.error().message, "port is closed");
}

TEST(a_listener_that_goes_in_the_middle_of_the_handshake_fails_the_connection)
{
    Loopback loopback;
    Host &listener = loopback.add();
    Host &connector = loopback.add();
    connector.settings.connect_timeout = std::chrono::milliseconds(200);
    const Stream &stream = connector.connect(listener.address);
    while (listener.link->counters().sent == 0) { // Its challenge.
        connector.poll();
        listener.poll();
    }
    loopback.remove(listener);
    loopback.run_until([&] { return stream.failure.has_value(); });
    CHECK_CONTAINS(stream.error().message, "nothing listens on that port");
}

TEST(datagrams_go_one_by_one_if_the_kernel_refuses_trains)
{
    udp::Socket socket = must(udp::Socket::open(Ip::loopback(), 0, 1 << 20));
    // Linux does not segment for a socket that sends no checksums.
    CHECK(socket.set(SOL_SOCKET, SO_NO_CHECK, 1));
    udp::IcmpErrors bounces;
    const auto sender = std::make_unique<udp::Sender>(socket, bounces, true);
    const char letters[] = "aabbc";
    const Bytes all = std::as_bytes(std::span(letters));
    const net::Datagram datagrams[] = {
        {all.subspan(0, 2)}, {all.subspan(2, 1), all.subspan(3, 1)}, {all.subspan(4, 1)}};
    CHECK_EQ(sender->send({Ip::loopback(), {}, socket.bound().port()}, datagrams), 3U);

    std::string received;
    while (!received.ends_with('c')) {
        pollfd readable{socket.descriptor(), POLLIN, 0};
        CHECK_EQ(poll(&readable, 1, 60'000), 1);
        char text[8] = {};
        CHECK(recv(socket.descriptor(), text, sizeof text - 1, 0) > 0);
        received.append(" ").append(text);
    }
    CHECK(received.ends_with(" aa bb c"));
}

TEST(a_path_that_asks_for_single_datagrams_gets_them_and_others_keep_their_trains)
{
    udp::Socket socket = must(udp::Socket::open(Ip::loopback(), 0, 1 << 20));
    // With this, a train arrives whole.
    if (!socket.set(SOL_UDP, UDP_GRO, 1))
        skip("this kernel has no UDP_GRO");
    udp::IcmpErrors bounces;
    const auto sender = std::make_unique<udp::Sender>(socket, bounces, true);
    std::array<std::byte, 100> room{};
    const std::vector datagrams(3, net::Datagram{Bytes(room).first(10)});
    for (const bool single : {true, false}) {
        CHECK_EQ(sender->send({Ip::loopback(), {}, socket.bound().port(), single}, datagrams), 3U);
        CHECK_EQ(socket.get(SOL_SOCKET, SO_NO_CHECK), single ? 1 : 0);
        for (int left = single ? 3 : 1; left > 0; --left) {
            pollfd readable{socket.descriptor(), POLLIN, 0};
            CHECK_EQ(poll(&readable, 1, 60'000), 1);
            CHECK_EQ(recv(socket.descriptor(), room.data(), room.size(), 0), single ? 10 : 30);
        }
    }
}

TEST(empty_short_and_oversized_datagrams_are_counted)
{
    Loopback loopback;
    Host &listener = loopback.add();
    const udp::Socket stranger = must(udp::Socket::open(Ip::loopback(), 0, 1 << 20));
    const auto target = udp::SocketAddress::of(AF_INET, Ip::loopback(), listener.address.port);
    const std::vector<char> zeroes(65507);
    for (const std::size_t length : {0UL, 5UL, 100UL, zeroes.size()})
        CHECK(sendto(stranger.descriptor(), zeroes.data(), length, 0, &target.any, target.size()) >=
              0);
    loopback.run_until([&] { return listener.counters().received == 4; });
    CHECK_EQ(listener.counters().dropped.malformed, 3U);
    CHECK_EQ(listener.counters().dropped.oversized, 1U);
    CHECK_EQ(listener.counters().sent, 0U);
}

} // namespace
} // namespace weft::test
