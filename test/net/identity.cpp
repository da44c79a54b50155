// SPDX-License-Identifier: BSD-3-Clause
// Which worker is at an address: second addresses, NAT, and answers that are passed off as
// another's.
#include "net/network.hpp"

namespace weft::test {
namespace {

Address outside(std::uint16_t port) { return {.host = {}, .ip = Ip::v4(0xc6336401), .port = port}; }

TEST(a_second_name_of_a_worker_is_merged_into_its_connection)
{
    for (const bool is_connected : {true, false}) {
        Network network;
        network.second_ips[Network::address(20).ip] = Network::address(2).ip;
        Host &a = network.add(1);
        Host &b = network.add(2);
        Stream &first = is_connected ? network.join(a, b).first : a.connect(b.address);
        Stream &second = a.connect(Network::address(20));
        CHECK_EQ(first.is_paused, is_connected);
        network.run_until([&] { return first.merged_into || second.merged_into; });
        Stream &kept = first.merged_into ? second : first;
        kept.send(10);
        network.run_until([&] { return kept.finished(); }, 10ms);
        CHECK(b.streams.size() == 1 && !b.streams[0].failure && b.streams[0].read == kept.written);
    }
}

TEST(a_false_claim_to_an_address_takes_none_of_its_messages)
{
    Network network;
    network.false_claims.emplace(Network::address(2).ip, Network::address(3).ip);
    Host &a = network.add(1);
    auto [to_liar, liars] = network.join(a, network.add(2));
    auto [to_owner, owners] = network.join(a, network.add(3));
    to_liar.send(1);
    to_owner.send(5);
    network.run_until([&] { return liars.read == 2 && owners.read == 6; }, 10ms);
    CHECK(!to_liar.merged_into && !to_owner.merged_into);
}

TEST(clients_behind_one_nat_are_two_peers_even_on_one_outside_port)
{
    for (const std::uint16_t second_port : {std::uint16_t{5001}, std::uint16_t{5000}}) {
        Network network;
        Host &server = network.add(1);
        network.nat[Network::address(2)] = outside(5000);
        auto [first, first_far] = network.join(network.add(2), server);
        if (second_port == 5000)
            network.nat[Network::address(2)] = outside(6000);
        network.nat[Network::address(3)] = outside(second_port);
        auto [second, second_far] = network.join(network.add(3), server);
        CHECK(first_far.remote.is_behind_nat &&
              first_far.remote.worker != second_far.remote.worker);
        second_far.send(3);
        network.run_for(10ms);
        CHECK(first.read == 1 && second.read == 4 && !first_far.failure);
    }
}

TEST(a_connection_follows_its_client_to_a_new_port_of_the_nat)
{
    Network network;
    network.nat[Network::address(2)] = outside(5000);
    auto [near, far] = network.join(network.add(2), network.add(1));
    network.step = 1ms;
    network.run_for(2s);
    network.nat[Network::address(2)] = outside(5001);
    near.send(10);
    far.send(10);
    network.run_until([&] { return near.read == 11 && far.read == 11; }, 1s);
}

TEST(a_copy_from_another_port_does_not_take_a_connection_over)
{
    Network network;
    auto [near, far] = network.join(network.add(2), network.add(1));
    network.step = 1ms;
    network.run_for(2s);
    network.filter = [&](Datagram copy) {
        ++copy.from.port;
        network.inject(copy);
        return true;
    };
    near.send(1);
    network.run_for(1ms);
    network.filter = {};
    far.send(10);
    network.run_until([&] { return near.read == 11 && near.finished(); }, 200ms);
}

TEST(a_forwarded_port_leads_to_its_worker)
{
    Network network;
    network.step = 1ms;
    Host &server = network.add(1);
    network.nat[server.address] = outside(80);
    Stream &near = network.add(2).connect(outside(80));
    near.send(1);
    network.run_until([&] { return near.finished(); }, 500ms);
    CHECK_EQ(server.streams.at(0).read, 1U);
}

TEST(another_workers_challenge_does_not_pass_for_the_peers)
{
    Network network;
    Host &a = network.add(1);
    Host &wanted = network.add(2);
    Host &other = network.add(3);
    auto [to_other, others] = network.join(a, other);
    network.delay = 1ms;
    network.filter = [&](Datagram copy) {
        if (copy.type() == wire::PacketType::hello)
            copy.to = other.address;
        else if (copy.type() == wire::PacketType::challenge && copy.from == other.address)
            copy.from = wanted.address;
        else
            return true;
        network.inject(copy);
        return true;
    };
    Stream &near = a.connect(wanted.address);
    near.send(5);
    network.run_until([&] { return near.finished() || near.merged_into; });
    CHECK(!near.merged_into && others.read == 1 && a.counters().dropped.foreign != 0);
    CHECK_EQ(wanted.streams.at(0).read, 5U);
}

} // namespace
} // namespace weft::test
