// SPDX-License-Identifier: BSD-3-Clause
#include "net/network.hpp"

namespace weft::test {
namespace {

constexpr std::size_t header = wire::packet_overhead;
constexpr std::size_t jumbo = net::max_datagram;

void drop_longer_than(Network &network, std::size_t most)
{
    network.filter = [most](const Datagram &datagram) { return datagram.bytes.size() <= most; };
}

void transfer(Network &network, Stream &near, const Stream &far)
{
    for (int round = 0; round < 60; ++round) {
        near.send(20, Stream::full);
        network.run_until([&] { return near.finished() && far.read == near.written; });
    }
}

TEST(the_smaller_end_decides_the_size)
{
    Network network;
    auto [near, far] = network.join(network.add(1, {.mtu = jumbo}), network.add(2, {.mtu = 1000}));
    CHECK_EQ(near.channel->packet_size(), 1000 - header);
    CHECK_EQ(far.channel->packet_size(), 1000 - header);
}

TEST(a_black_hole_is_measured_without_losing_data)
{
    for (const std::size_t passes : {net::min_datagram, 1000UL, 1472UL, 4000UL}) {
        Network network;
        drop_longer_than(network, passes);
        Host &a = network.add(1, {.mtu = jumbo});
        auto [near, far] = network.join(a, network.add(2, {.mtu = jumbo}));
        transfer(network, near, far);
        CHECK(far.longest_packet + header + 16 >= passes);
        CHECK_EQ(a.counters().retransmitted, 0U);
    }
}

TEST(packets_built_before_the_path_narrowed_arrive_whole)
{
    for (const double loss : {0.0, 0.05}) {
        Network network;
        auto [near, far] =
            network.join(network.add(1, {.mtu = jumbo}), network.add(2, {.mtu = jumbo}));
        drop_longer_than(network, 1472);
        network.loss = loss;
        transfer(network, near, far);
        CHECK_EQ(far.longest_packet, jumbo - header);
        CHECK_EQ(near.channel->packet_size(), 1472 - header);
    }
}

TEST(too_big_is_heeded_at_once_and_the_path_is_tried_again_later)
{
    Network network;
    auto [near, far] = network.join(network.add(1), network.add(2));
    network.filter = [&](const Datagram &datagram) {
        if (datagram.bytes.size() > 1200)
            network.bounce(datagram, net::Arrival::Kind::too_big, 1200);
        return datagram.bytes.size() <= 1200;
    };
    near.send(1, Stream::full);
    network.run_until([&] { return near.finished(); }, 1ms);
    CHECK_EQ(near.channel->packet_size(), 1200 - header);

    network.filter = {};
    network.step = 10ms;
    network.run_for(61s);
    network.step = 10us;
    transfer(network, near, far);
    CHECK_EQ(near.channel->packet_size(), 1472 - header);
}

} // namespace
} // namespace weft::test
