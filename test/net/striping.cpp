// SPDX-License-Identifier: BSD-3-Clause
// How a connection spreads its data over links and source ports.
#include "net/links.hpp"

namespace weft::test {
namespace {

/// The mean time for a message of that many packets and a short answer, once the paths are known.
Duration transfer_time(Links &links, std::size_t packets)
{
    constexpr int rounds = 60;
    links.join();
    Instant start;
    for (int round = -rounds / 3; round < rounds; ++round) {
        start = round == 0 ? links.network.now() : start;
        links.near->send(packets, packets == 1 ? Stream::shortest : Stream::full);
        links.network.run_until(
            [&] { return links.near->backlog.empty() && links.far->read == links.near->written; });
        links.far->send(1);
        links.network.run_until(
            [&] { return links.far->backlog.empty() && links.near->read == links.far->written; });
    }
    return (links.network.now() - start) / rounds;
}

TEST(equal_links_add_up)
{
    for (const auto &[count, megabits, round_trip] :
         {std::tuple<unsigned, int, Duration>{2, 1000, 40us},
          {2, 100, 1ms},
          {2, 200, 20ms},
          {4, 300, 200us}}) {
        Links links(count);
        for (unsigned link = 0; link < count; ++link)
            links.shape(link, megabits, round_trip + round_trip * link / 20);
        links.join();
        Links::flood(*links.near);
        links.network.run_for(200ms + 40 * round_trip);
        CHECK(links.rate(*links.far, 300ms) > 0.93 * count * megabits);
    }
}

TEST(a_much_slower_link_delays_no_message)
{
    for (const std::size_t packets : {1U, 4U, 45U, 700U}) {
        Links alone(1);
        alone.shape(0, 1000);
        const Duration fast = transfer_time(alone, packets);
        for (const unsigned slow : {0U, 1U}) {
            for (const auto &[megabits, round_trip] :
                 {std::pair<int, Duration>{100, 40us}, {1000, 20ms}}) {
                Links links(2);
                links.shape(1 - slow, 1000);
                links.shape(slow, megabits, round_trip);
                const Duration both = transfer_time(links, packets);
                std::printf("%zu: %.2f ", packets, std::chrono::duration<double>(both) / fast);
                CHECK(both <= fast * 1.03);
            }
        }
    }
}

TEST(source_ports_get_past_a_cap_on_each_flow)
{
    for (const Duration round_trip : {Duration(100us), Duration(2ms), Duration(20ms)}) {
        Links links(1);
        links.shape(0, 1000, round_trip);
        links.network.flow_cap = {Links::per_datagram(200), 500};
        links.join();
        Links::flood(*links.near);
        links.network.run_for(200ms + 40 * round_trip);
        const std::uint64_t repeated = links.a.counters().retransmitted;
        CHECK(links.rate(*links.far, 300ms) > 3.5 * 200);
        CHECK(links.a.counters().retransmitted - repeated < 100);
    }
}

TEST(source_ports_that_a_firewall_stops_carry_no_data)
{
    Links links(1);
    links.shape(0, 1000);
    links.network.filter = [](const Datagram &datagram) { return datagram.from.port == 7400; };
    links.join();
    Links::flood(*links.near);
    CHECK(links.rate(*links.far, 300ms) > 950);
    CHECK_EQ(links.a.counters().retransmitted, 0U);
}

TEST(paths_through_one_bottleneck_leave_tcp_a_quarter)
{
    for (const unsigned count : {2U, 4U}) {
        for (const auto &[round_trip, queue] :
             {std::pair<Duration, int>{10ms, 250}, {10ms, 400}, {24ms, 50}}) {
            Links links(count);
            links.network.step = 100us;
            links.network.delay = round_trip / 2;
            links.network.bottleneck = {Links::per_datagram(100), queue};
            for (unsigned link = 1; link < count; ++link)
                links.network.shares_bottleneck[Links::ip(link, 2)] = Links::ip(0, 2);
            links.join();
            links.network.add_cross_traffic(Links::ip(0, 2));
            Links::flood(*links.near);
            links.network.run_for(3s);
            const double ours = links.rate(*links.far, 8s);
            CHECK(ours > 25 && ours < 75);
        }
    }
}

TEST(a_narrower_path_shares_bulk_data_unless_the_other_has_jumbo_frames)
{
    for (const std::size_t wide : {Fabric::full_datagram, net::max_datagram}) {
        Links links(2, {.link = {.encrypts = false}, .mtu = wide});
        links.shape(0, 1000);
        links.shape(1, 1000);
        links.network.filter = [](const Datagram &datagram) {
            return Links::link_of(datagram.to.ip) == 0 || datagram.bytes.size() <= 1452;
        };
        links.join();
        links.network.run_for(20ms);
        Links::flood(*links.near);
        links.network.run_for(100ms);
        const bool shares =
            Links::path(*links.near, 1).bytes_sent > Links::path(*links.near, 0).bytes_sent / 2;
        CHECK_EQ(shares, wide == Fabric::full_datagram);
        CHECK(links.near->channel->packet_size() > wide * 9 / 10);
    }
}

} // namespace
} // namespace weft::test
