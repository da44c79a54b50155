// SPDX-License-Identifier: BSD-3-Clause
// Finding a peer's paths, and going on when one is lost or moves. Streams check every record.
#include "net/links.hpp"

namespace weft::test {
namespace {

/// The longest time for which `receiver` gets nothing.
Duration longest_gap(Network &network, const Stream &receiver, Duration time)
{
    Duration longest{};
    Instant last = network.now();
    std::uint32_t read = receiver.read;
    network.run_until(
        [&, end = last + time] {
            longest = std::max(longest, network.now() - last);
            last = std::exchange(read, receiver.read) == receiver.read ? last : network.now();
            return network.now() >= end;
        },
        time);
    return longest;
}

void await_state(Links &links, unsigned link, const char *state)
{
    links.network.run_until(
        [&] {
            return Links::state(*links.near, link) == state &&
                   Links::state(*links.far, link) == state;
        },
        3s);
}

TEST(either_link_may_be_cut_and_is_used_again_when_it_returns)
{
    for (const bool from_listener : {false, true}) {
        Links links(2, {});
        links.shape(0, 100);
        links.shape(1, 100);
        links.network.step = 20us;
        links.join();
        Stream &sender = from_listener ? *links.far : *links.near;
        const Stream &receiver = from_listener ? *links.near : *links.far;
        Links::flood(sender);
        links.network.run_for(100ms);
        for (const unsigned link : {0U, 1U}) {
            links.cut = {link};
            CHECK(longest_gap(links.network, receiver, 200ms) < 20ms);
            await_state(links, link, "down");
            CHECK(links.rate(receiver, 100ms) > 90);
            links.cut = {};
            await_state(links, link, "up");
            links.network.run_for(100ms);
            CHECK(links.rate(receiver, 100ms) > 180);
        }
    }
}

TEST(small_messages_go_on_when_a_link_fails_in_one_direction)
{
    for (const unsigned host : {1U, 2U}) {
        Links links(2);
        links.join();
        links.near->echoes = links.far->echoes = true;
        links.near->send(1);
        for (const unsigned link : {0U, 1U, 0U}) {
            links.deaf = {Links::ip(link, host)};
            CHECK(longest_gap(links.network, *links.far, 100ms) < 5ms);
            links.deaf = {};
            await_state(links, link, "up");
        }
    }
}

TEST(a_link_that_was_cut_while_idle_delays_the_next_message_little)
{
    Links links(2);
    links.network.step = 100us;
    links.join();
    links.network.run_for(3s);
    links.cut = {0};
    links.near->send(1);
    links.network.run_until([&] { return links.near->finished(); }, 20ms);
}

void saturate(Links &links)
{
    links.network.step = 100us;
    links.shape(0, 100);
    links.shape(1, 100);
    links.join();
    Links::flood(*links.near);
    links.network.run_for(100ms);
}

TEST(a_busy_peer_gets_no_path_blamed)
{
    Links links(2);
    saturate(links);
    links.b.polling = false;
    links.network.run_for(3s);
    CHECK(Links::state(*links.near, 0) != "down" && Links::state(*links.near, 1) != "down");
    links.b.polling = true;
    links.network.run_for(50ms);
    CHECK(links.rate(*links.far, 100ms) > 180);
}

TEST(a_cut_link_is_found_down_although_the_peer_is_often_late_on_the_other)
{
    Links links(2);
    saturate(links);
    links.cut = {0};
    for (int turn = 0; turn < 100 && Links::state(*links.near, 0) != "down"; ++turn) {
        links.b.polling = turn % 2 == 0;
        links.network.run_for(links.b.polling ? 3ms : 40ms);
    }
    CHECK(Links::state(*links.near, 0) == "down");
}

TEST(a_link_that_loses_half_is_avoided_unless_it_is_the_last)
{
    for (const unsigned lossy : {0U, 1U}) {
        Links links(2);
        links.network.step = 20us;
        links.shape(0, 300);
        links.shape(1, 300);
        links.join();
        Links::flood(*links.near);
        links.network.run_for(50ms);
        links.shape(lossy, 300, 40us, 0.5);
        links.network.run_for(100ms);
        CHECK(links.rate(*links.far, 1s) > 285);
        links.cut = {1 - lossy};
        links.network.run_for(2s);
        const std::uint32_t read = links.far->read;
        links.network.run_until([&] { return links.far->read > read + 20; }, 10s);
    }
}

TEST(a_link_that_is_added_later_is_used)
{
    Links links(1);
    links.shape(0, 100);
    links.shape(1, 100);
    links.network.step = 20us;
    links.join();
    Links::flood(*links.far);
    links.network.run_for(200ms);
    links.add(1);
    await_state(links, 1, "up");
    links.network.run_for(100ms);
    CHECK(links.rate(*links.near, 100ms) > 180);
}

Address with_other_ips(const Host &host, const Ip &first, std::initializer_list<Ip> others)
{
    Address address = host.address;
    address.host = HostId{{9}};
    address.worker = host.worker;
    address.ip = first;
    for (const Ip &ip : others)
        address.other_ips.add(ip);
    return address;
}

TEST(a_peer_is_reached_although_its_first_addresses_are_wrong)
{
    Links links(2);
    Host &stranger = links.network.add(3, unencrypted);
    links.cut = {0};
    const Ip nowhere = Links::ip(7, 7);
    for (const auto &[context, first] :
         {std::pair{1, nowhere}, {2, Links::ip(1, 1)}, {3, stranger.address.ip}}) {
        links.cut = context == 3 ? std::set<unsigned>{} : links.cut;
        const auto local = static_cast<EndpointIndex>(context);
        Stream &stream = links.a.connect(
            with_other_ips(links.b, first, {stranger.address.ip, Links::ip(1, 2)}), local);
        stream.send(1);
        links.network.run_until([&] { return stream.finished(); }, 30ms);
        CHECK_EQ(links.b.streams.back().read, 1U);
    }
    CHECK(stranger.streams.empty() && links.b.streams.size() == 3);
}

TEST(an_address_that_leads_to_another_host_harms_no_connection)
{
    Links links(1);
    const Host &stranger = links.network.add(3, unencrypted);
    const Ip closed = Links::ip(0, 4);
    links.network.false_claims = {{links.b.address.ip, stranger.address.ip},
                                  {links.b.address.ip, closed}};
    wire::ConnectionId seen_id{};
    links.network.filter = [&](const Datagram &datagram) {
        if (datagram.to == stranger.address)
            seen_id = wire::load_once<wire::PacketHeader>(datagram.bytes.data()).connection;
        if (datagram.to.ip == closed)
            links.network.bounce(datagram, net::Arrival::Kind::port_unreachable);
        return true;
    };
    links.network.step = 100us;
    links.join();
    links.b.polling = false;
    links.near->send(1);
    links.network.run_for(2s);
    links.b.polling = true;
    links.network.run_until([&] { return links.near->finished(); });
    // It has seen the connection's id, but knows no token.
    std::vector<std::byte> reset(sizeof(wire::PacketHeader) + sizeof(wire::Tag));
    wire::Writer(reset.data())
        .put(wire::PacketHeader{.type = wire::PacketType::reset, .connection = seen_id});
    links.network.inject({stranger.address, links.a.address, reset});
    links.network.run_for(1ms);
    CHECK(!links.near->failure && stranger.streams.empty());
    CHECK_EQ(std::ranges::count(links.near->channel->paths(), std::string_view("probing"),
                                &link::PathInfo::state),
             2);
}

TEST(a_link_may_be_cut_at_any_step_of_the_handshake)
{
    for (std::size_t passed = 0; passed < 8; ++passed) {
        Links links(2, {});
        std::size_t seen = 0;
        links.network.filter = [&](const Datagram &datagram) {
            return Links::link_of(datagram.to.ip) == 1 || seen++ < passed;
        };
        Stream &stream =
            links.a.connect(with_other_ips(links.b, links.b.address.ip, {Links::ip(1, 2)}));
        stream.send(100);
        links.network.run_until([&] { return stream.finished(); }, 50ms);
        CHECK(links.b.streams.size() == 1 && links.b.streams[0].read == 100);

        // The reset token of the path that is left is right too.
        links.network.kill(links.b);
        links.network.add(2);
        stream.send(1);
        CHECK_CONTAINS(links.network.await_failure(stream, WEFT_ERR_PEER_GONE), "it restarted");
    }
}

TEST(a_closed_port_ends_a_connection_unless_the_peer_answers_on_another_path)
{
    for (const bool is_other_cut : {false, true}) {
        Links links(2);
        links.network.step = 100us;
        links.join();
        links.network.filter = [&](const Datagram &datagram) {
            if (Links::link_of(datagram.to.ip) == 1)
                return !is_other_cut;
            links.network.bounce(datagram, net::Arrival::Kind::port_unreachable);
            return false;
        };
        links.near->send(1);
        links.network.run_for(1500ms);
        CHECK_EQ(links.near->failure.has_value(), is_other_cut);
    }
}

TEST(a_nat_that_rejects_packets_for_a_lost_mapping_ends_no_connection)
{
    for (const auto &[idle, polls] : {std::pair{1s, true}, {5s, true}, {40s, false}}) {
        Links links(1);
        links.network.step = 1ms;
        Address outside = Network::address(9);
        links.network.nat[links.a.address] = outside;
        links.join();
        links.a.polling = polls;
        links.network.run_for(idle);
        links.network.filter = [&, lost = outside](const Datagram &datagram) {
            if (datagram.to == lost)
                links.network.bounce(datagram, net::Arrival::Kind::port_unreachable);
            return true;
        };
        ++outside.port;
        links.network.nat[links.a.address] = outside;
        links.far->send(1);
        links.network.run_for(polls ? 0s : 20s);
        links.a.polling = true;
        links.network.run_until([&] { return links.far->finished() || links.far->failure; }, 12s);
        CHECK(!links.far->failure && links.near->read == 2);
    }
}

TEST(a_connection_follows_its_client_to_new_mappings_in_mid_traffic)
{
    for (const bool downloads : {false, true}) {
        Links links(1, {});
        links.network.step = 20us;
        links.network.bottleneck = {Links::per_datagram(100), 100};
        Address outside = Network::address(9);
        links.network.nat[links.a.address] = outside;
        links.join();
        Links::flood(downloads ? *links.far : *links.near);
        const Stream &receiver = downloads ? *links.near : *links.far;
        for (const std::uint32_t host : {9U, 8U, 9U}) {
            outside = {.host = {}, .ip = Network::address(host).ip, .port = ++outside.port};
            links.network.nat[links.a.address] = outside;
            CHECK(longest_gap(links.network, receiver, 500ms) < (downloads ? 400ms : 20ms));
            CHECK(links.far->channel->paths().at(0).remote == outside);
            CHECK(links.rate(receiver, 100ms) > 90);
        }
    }
}

TEST(a_copy_from_another_address_moves_nothing)
{
    Links links(1, {});
    links.join();
    const Address thief = Network::address(9);
    std::size_t stolen = 0;
    links.network.filter = [&](const Datagram &datagram) {
        if (Datagram copy = datagram; datagram.from == links.a.address) {
            copy.from = thief;
            links.network.inject(copy);
        }
        stolen += datagram.to == thief && datagram.type() == wire::PacketType::data ? 1U : 0U;
        return true;
    };
    links.far->echoes = true;
    links.near->send(1000, Stream::full);
    links.network.run_until([&] { return links.near->read == 1001; });
    CHECK(stolen == 0 && links.far->channel->paths().at(0).remote == links.a.address);
}

} // namespace
} // namespace weft::test
