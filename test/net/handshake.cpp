// SPDX-License-Identifier: BSD-3-Clause
#include "net/network.hpp"

namespace weft::test {
namespace {

using wire::PacketType;

HostOptions with_key(const char *key)
{
    HostOptions options;
    options.settings.job_key = JobKey(key);
    return options;
}

TEST(the_listener_learns_both_contexts_and_the_address)
{
    Network network;
    Host &a = network.add(1);
    Host &b = network.add(2);
    must(b.link->listen(EndpointIndex{7}));
    Address target = b.address;
    target.context = EndpointIndex{7};
    a.connect(target, EndpointIndex{3});
    network.run_until([&] { return !b.streams.empty(); });
    CHECK_EQ(b.streams[0].local, EndpointIndex{7});
    CHECK_EQ(to_string(b.streams[0].remote), "10.0.0.1:7400/3");
    CHECK(!b.streams[0].remote.host.known());
}

TEST(connecting_from_both_sides_gives_one_channel)
{
    for (std::uint64_t variant = 0; variant < 100; ++variant) {
        Network network(variant);
        network.loss = network.repeats = 0.2;
        network.jitter = 3ms;
        network.step = 100us;
        Host &a = network.add(1);
        Host &b = network.add(2);
        a.connect(b.address).send(5);
        network.run_for(static_cast<int>(variant) * 100us);
        (b.streams.empty() ? b.connect(a.address) : b.streams[0]).send(5);
        network.run_until([&] { return a.streams[0].read == 5 && b.streams[0].read == 5; }, 5s);
        network.run_for(20ms);
        CHECK(a.streams.size() == 1 && b.streams.size() == 1);
        CHECK(!a.streams[0].failure && !b.streams[0].failure);
    }
}

TEST(two_contexts_of_one_link_talk_and_so_does_one_to_itself)
{
    Network network;
    Host &host = network.add(1);
    Stream &across = host.connect(host.address, EndpointIndex{1});
    Stream &itself = host.connect(host.address);
    across.send(500, Stream::full);
    itself.send(500, Stream::full);
    network.run_until([&] { return across.finished() && itself.finished(); });
    CHECK_EQ(host.streams.size(), 3U);
    CHECK_EQ(host.streams[2].read, 500U);
    CHECK_EQ(itself.read, 500U);
}

TEST(a_listener_may_start_late)
{
    Network network;
    network.step = 1ms;
    network.filter = [&](const Datagram &datagram) {
        network.bounce(datagram, net::Arrival::Kind::port_unreachable);
        return false;
    };
    Stream &stream = network.add(1).connect(Network::address(2));
    stream.send(1);
    network.run_for(2s);
    network.filter = {};
    network.add(2);
    network.run_until([&] { return stream.finished(); }, 200ms);
}

TEST(the_connect_timeout_names_the_cause)
{
    using enum net::Arrival::Kind;
    const std::pair<net::Arrival::Kind, const char *> cases[] = {
        {datagram, "nothing answers"},
        {port_unreachable, "nothing listens on that port"},
        {host_unreachable, "host is unreachable"},
        {link_down, "link is down"},
    };
    for (const auto &[kind, cause] : cases) {
        Network network;
        network.step = 1ms;
        network.filter = [&](const Datagram &sent) {
            if (kind != datagram)
                network.bounce(sent, kind);
            return false;
        };
        const Instant start = network.now();
        const Stream &stream = network.add(1).connect(Network::address(2));
        CHECK_CONTAINS(network.await_failure(stream, WEFT_ERR_UNREACHABLE), cause);
        CHECK(network.now() - start >= 10s);
    }
}

TEST(a_context_that_does_not_listen_is_unreachable)
{
    Network network;
    network.step = 1ms;
    Host &b = network.add(2);
    b.link->stop_listening(EndpointIndex{});
    const Stream &stream = network.add(1).connect(b.address);
    CHECK_CONTAINS(network.await_failure(stream, WEFT_ERR_UNREACHABLE), "no such endpoint");
    CHECK(b.streams.empty());
}

TEST(job_keys_must_match)
{
    for (const char *other : {"beta", ""}) {
        Network network;
        Host &b = network.add(2, with_key("alpha"));
        const Stream &stream = network.add(1, with_key(other)).connect(b.address);
        CHECK_CONTAINS(network.await_failure(stream, WEFT_ERR_REJECTED), "job key differs");
        CHECK(b.streams.empty());
        CHECK(b.counters().dropped.refused != 0);
    }
}

TEST(the_key_never_crosses_the_wire)
{
    Network network;
    network.record();
    network.join(network.add(1, with_key("open sesame")), network.add(2, with_key("open sesame")));
    for (const Datagram &datagram : network.seen)
        CHECK(!memmem(datagram.bytes.data(), datagram.bytes.size(), "sesame", 6));
}

TEST(a_listener_must_prove_the_key_too)
{
    Network network;
    network.step = 1ms;
    network.filter = [&](Datagram datagram) {
        if (datagram.type() != PacketType::challenge)
            return true;
        network.inject(datagram.edit<wire::Greeting>([](auto &greeting) { greeting.mac = {}; }));
        return false;
    };
    Host &a = network.add(1);
    Host &b = network.add(2);
    network.await_failure(a.connect(b.address), WEFT_ERR_UNREACHABLE);
    CHECK(b.streams.empty() && a.counters().dropped.unauthentic != 0);
}

TEST(a_peer_of_another_wire_version_is_named)
{
    Network network;
    network.filter = [&](Datagram datagram) {
        network.inject(datagram.edit<wire::Greeting>(
            [](auto &greeting) { greeting.oldest_version = greeting.newest_version = 2; }));
        return false;
    };
    const Stream &stream = network.add(1).connect(network.add(2).address);
    CHECK_CONTAINS(network.await_failure(stream, WEFT_ERR_REJECTED),
                   "wire version 2 and this side 3; run the same release");
}

TEST(a_forged_refusal_fails_no_connection_to_a_peer_that_answers)
{
    for (const bool listens_late : {false, true}) {
        Network network;
        network.step = 100us;
        network.delay = 1ms;
        Host &a = network.add(1);
        Host &b = network.add(2);
        if (listens_late)
            b.link->stop_listening({});
        network.record();
        Stream &stream = a.connect(b.address);
        stream.send(1);
        Datagram refusal = network.seen.at(0);
        std::swap(refusal.from, refusal.to);
        network.inject(refusal.edit<wire::Greeting>([](wire::Greeting &greeting) {
            greeting = {.type = PacketType::refusal,
                        .refusal = wire::Refusal::job_key,
                        .receiver = greeting.sender};
        }));
        network.run_for(1s);
        must(b.link->listen({}));
        network.run_until([&] { return stream.finished(); });
        CHECK(!stream.failure);
    }
}

TEST(a_join_of_a_dead_worker_does_not_end_its_successors_connection)
{
    Network network;
    Host &server = network.add(1);
    Host &first_run = network.add(2);
    std::optional<Datagram> join;
    network.filter = [&](const Datagram &datagram) {
        if (datagram.type() == PacketType::join)
            join = datagram;
        return !join;
    };
    first_run.connect(server.address);
    network.run_until([&] { return join.has_value(); });
    network.kill(first_run);
    network.filter = {};
    auto [near, far] = network.join(network.add(2), server);
    network.inject(join.value_or(Datagram{}));
    network.run_for(10ms);
    CHECK(!near.failure && !far.failure && server.streams.size() == 1);
}

TEST(a_restarted_peer_ends_the_old_channel_and_gets_nothing_of_it)
{
    for (const bool it_speaks_first : {false, true}) {
        Network network;
        Host &a = network.add(1);
        Host &first_run = network.add(2);
        Stream &old = network.join(a, first_run).first;
        network.kill(first_run);
        Host &second_run = network.add(2);
        if (it_speaks_first)
            second_run.connect(a.address).send(3);
        else
            old.send(3);
        CHECK_CONTAINS(network.await_failure(old, WEFT_ERR_PEER_GONE), "restarted");
        if (!it_speaks_first)
            second_run.connect(a.address).send(3);
        network.run_until([&] { return a.streams.size() == 2 && a.streams[1].read == 3; });
        CHECK_EQ(second_run.streams.size(), 1U);
        CHECK_EQ(second_run.streams[0].read, 0U);
    }
}

TEST(replayed_packets_neither_end_nor_repeat_a_connection)
{
    Network network;
    const auto replay = [&] {
        network.filter = {};
        for (const Datagram &datagram : network.seen)
            network.inject(datagram);
        network.run_for(5ms);
        network.record();
    };
    network.record();
    Host &a = network.add(1);
    Host &b = network.add(2);
    auto [old_near, old_far] = network.join(a, b);
    old_near.channel.reset();
    network.await_failure(old_far, WEFT_ERR_PEER_GONE);
    old_far.channel.reset();
    replay();
    CHECK_EQ(b.streams.size(), 1U);

    auto [near, far] = network.join(a, b);
    replay();
    near.send(1);
    network.run_until([&] { return near.finished(); });
    CHECK(a.streams.size() == 2 && b.streams.size() == 2 && !near.failure && !far.failure);
    CHECK_EQ(far.read, 2U);
}

TEST(a_thousand_peers_connect_at_once)
{
    Network network;
    network.step = 100us;
    Host &server = network.add(2000);
    for (std::uint32_t number = 1; number <= 1000; ++number)
        network.add(number).connect(server.address);
    network.run_until([&] { return server.streams.size() == 1000; });
}

TEST(a_connector_that_lacks_its_welcome_is_not_taken_for_dead)
{
    // The timeout falls between two of its repeats, which have backed off by then.
    Network network;
    HostOptions impatient;
    impatient.settings.peer_timeout = 110ms;
    Host &listener = network.add(2, impatient);
    network.filter = [&, until = network.now() + 85ms](const Datagram &sent) {
        return sent.type() != wire::PacketType::welcome || network.now() >= until;
    };
    const Stream &near = network.add(1).connect(listener.address);
    network.run_until([&] { return !listener.streams.empty(); });
    listener.streams.front().send(1);
    network.run_for(300ms);
    CHECK(!listener.streams.front().failure && near.read == 1);
}

} // namespace
} // namespace weft::test
