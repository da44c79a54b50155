// SPDX-License-Identifier: BSD-3-Clause
// Death, silence and close.
#include "net/network.hpp"

namespace weft::test {
namespace {

using net::Arrival;
using wire::PacketType;

struct Connected {
    /// With no timeout, the default.
    explicit Connected(std::optional<Duration> timeout = 5s)
        : a(network.add(1, with(timeout))), b(network.add(2, with(timeout)))
    {
        network.step = 1ms;
    }

    static HostOptions with(std::optional<Duration> timeout)
    {
        HostOptions options;
        options.settings.peer_timeout = timeout;
        return options;
    }
    void await_failure(const Stream &stream, Duration limit, std::string_view cause)
    {
        network.run_until([&] { return stream.failure.has_value(); }, limit);
        CHECK_EQ(stream.error().status, WEFT_ERR_PEER_GONE);
        CHECK_CONTAINS(stream.error().message, cause);
    }

    Network network;
    Host &a;
    Host &b;
    std::pair<Stream &, Stream &> ends = network.join(a, b);
    Stream &near = ends.first;
    Stream &far = ends.second;
};

TEST(silence_is_death_when_data_or_the_engine_waits_and_both_sides_learn_it)
{
    for (const bool merely_awaited : {false, true}) {
        Connected both;
        both.b.polling = false;
        both.near.channel->awaited = merely_awaited;
        both.near.send(merely_awaited ? 0 : 1);
        both.network.run_for(5s);
        CHECK(!both.near.failure);
        both.await_failure(both.near, 300ms, "silent for 5s");
        CHECK_EQ(both.near.channel->delivered(), merely_awaited);
        both.b.polling = true;
        both.await_failure(both.far, 10ms, "took this side for dead");
    }
}

TEST(a_pause_in_the_handshake_does_not_slow_the_repair_of_losses)
{
    Network network;
    Host &a = network.add(1);
    Host &b = network.add(2);
    Stream &near = a.connect(b.address);
    a.polling = false;
    network.step = 1ms;
    network.run_for(4s);
    a.polling = true;
    network.run_until([&] { return !b.streams.empty(); });
    network.run_for(5ms);
    near.send(1);
    network.loss = 1;
    network.run_for(2ms);
    network.loss = 0;
    network.run_until([&] { return b.streams.front().read == 1; }, 100ms);
}

TEST(an_awaited_peer_that_polls_or_stops_briefly_lives)
{
    Connected both;
    both.near.channel->awaited = true;
    for (int i = 0; i < 3; ++i) {
        both.b.polling = true;
        both.network.run_for(6s);
        both.near.send(100, Stream::full);
        both.b.polling = false;
        both.network.run_for(4900ms);
    }
    both.b.polling = true;
    both.network.run_until([&] { return both.near.finished(); });
    CHECK(!both.near.failure);
}

TEST(silence_does_not_count_while_only_the_engines_own_frames_are_unacknowledged)
{
    Connected both;
    both.network.run_for(1s);
    both.b.polling = false;
    both.near.marks = false;
    both.near.send(1);
    both.network.run_for(20s);
    CHECK(!both.near.failure && !both.near.channel->delivered());
    both.near.marks = true;
    both.near.send(1);
    both.await_failure(both.near, 6s, "silent for 5s");
}

TEST(time_spent_not_polling_is_not_silence)
{
    Connected both;
    both.b.polling = false;
    both.near.send(1);
    both.network.run_for(1s);
    both.a.polling = false;
    both.network.run_for(60s);
    both.a.polling = true;
    both.network.run_for(3s);
    CHECK(!both.near.failure);
}

TEST(by_default_silence_is_death_after_ten_minutes)
{
    Connected both(std::nullopt);
    both.b.polling = false;
    both.near.send(1);
    both.network.step = 20ms;
    both.network.run_for(599s);
    CHECK(!both.near.failure && both.near.channel->silent_for() > 598s);
    both.await_failure(both.near, 2s, "silent for 600s");
}

TEST(by_default_traffic_resumes_within_a_second_of_an_outage_of_any_length)
{
    for (const Duration outage : {Duration(8s), Duration(8100ms), Duration(9min)}) {
        Connected both(std::nullopt);
        both.near.send(3000, Stream::full);
        both.far.marks = false; // Nothing that this side has sent is awaited.
        both.far.send(10);
        both.network.run_for(2ms);
        both.far.send(10);
        both.network.loss = 1;
        both.network.step = 10ms;
        both.network.run_for(outage);
        both.network.loss = 0;
        both.network.step = 50us;
        both.network.run_until([&] { return both.near.finished() && both.far.finished(); }, 1s);
        CHECK(both.far.read == 3001 && both.near.read == 21);
    }
}

TEST(by_default_a_closed_port_is_found_within_a_second_if_awaited_and_15_if_idle)
{
    for (const bool is_awaited : {true, false}) {
        Connected both(std::nullopt);
        both.near.channel->awaited = is_awaited;
        both.network.run_for(1s);
        both.network.kill(both.b);
        // The first probe, or its bounce, is lost.
        both.network.filter = [&, probes = 0](const Datagram &datagram) mutable {
            if (++probes > 1)
                both.network.bounce(datagram, Arrival::Kind::port_unreachable);
            return false;
        };
        both.await_failure(both.near, is_awaited ? 1s : 15s, "has exited");
    }
}

TEST(by_default_a_peer_that_stops_in_the_handshake_is_slow_and_not_absent)
{
    Network network;
    Host &b = network.add(2);
    network.filter = [&](const Datagram &datagram) {
        b.polling &= datagram.type() != PacketType::challenge;
        return true;
    };
    Stream &near = network.add(1).connect(b.address);
    near.send(1);
    network.step = 1ms;
    network.run_for(1s);
    network.bounce({Network::address(1), b.address, {}},
                   Arrival::Kind::port_unreachable); // Anyone could send that.
    network.run_for(30s);
    b.polling = true;
    network.run_until([&] { return near.finished(); });
}

TEST(a_firewall_that_rejects_for_a_while_is_an_outage_and_is_named)
{
    Connected both;
    both.network.filter = [&](const Datagram &datagram) {
        both.network.bounce(datagram, Arrival::Kind::prohibited);
        return false;
    };
    both.near.send(1);
    both.network.run_for(4s);
    CHECK(!both.near.failure);
    both.await_failure(both.near, 2s, "a firewall rejects");
}

TEST(a_reply_counts_as_any_message_does)
{
    Connected both;
    both.network.step = 10us;
    both.near.echoes = true;
    both.far.send(1);
    both.network.run_until([&] { return both.far.read == 2; });
    both.b.polling = false;
    both.network.step = 10ms;
    both.network.run_for(4s);
    CHECK(!both.near.failure && !both.near.channel->delivered());
    both.await_failure(both.near, 2s, "silent for 5s");
}

TEST(an_idle_connection_sends_nothing_for_seconds_and_needs_no_timer)
{
    Connected both;
    both.network.run_for(1s);
    const std::uint64_t sent = both.a.counters().sent;
    both.network.run_for(8s);
    CHECK_EQ(both.a.counters().sent, sent);
    const link::WakeDeadlines rest = both.a.link->arm(both.network.now());
    CHECK(std::min(rest.poll_by, rest.tick_by) > both.network.now());
}

TEST(a_closed_port_is_death_but_a_bounce_of_something_else_is_not)
{
    Connected both;
    Datagram last;
    both.network.filter = [&](const Datagram &datagram) {
        last = datagram;
        return false;
    };
    both.near.send(1);
    both.network.run_for(5ms);

    Datagram other = last;
    other.bytes[offsetof(wire::PacketHeader, connection) + 7] ^= std::byte{1};
    both.network.bounce(other, Arrival::Kind::port_unreachable);
    other.bytes[0] = static_cast<std::byte>(PacketType::hello);
    both.network.bounce(other, Arrival::Kind::port_unreachable);
    both.network.bounce(last, Arrival::Kind::host_unreachable);
    both.network.run_for(5ms);
    CHECK(!both.near.failure);

    both.network.bounce(last, Arrival::Kind::port_unreachable);
    both.await_failure(both.near, 200ms, "has exited");
}

TEST(a_forged_bounce_does_not_end_a_connection_whose_peer_answers)
{
    Connected both;
    both.network.filter = [&](const Datagram &datagram) {
        if (datagram.type() == PacketType::data)
            both.network.bounce(datagram, Arrival::Kind::port_unreachable);
        return true;
    };
    both.near.send(10);
    both.network.run_for(1s);
    CHECK(!both.near.failure && both.far.read == 11);
}

TEST(all_that_was_acknowledged_is_returned_before_the_close)
{
    Connected both;
    both.network.step = 10us;
    both.near.send(2000, Stream::full);
    both.network.run_until([&] { return both.near.finished(); });
    // The first packet comes last, and releases more than one burst holds.
    both.network.filter = [count = 0](const Datagram &) mutable { return ++count != 1; };
    both.near.send(100, Stream::full);
    both.network.run_until([&] { return both.near.finished(); });
    both.near.channel.reset();
    both.await_failure(both.far, 1ms, "closed");
    CHECK_EQ(both.far.read, 2101U);
}

TEST(a_close_repeats_the_last_ack_until_it_is_heard)
{
    Connected both;
    both.network.filter = [&, closes = 0](const Datagram &datagram) mutable {
        return datagram.from == both.a.address ||
               (datagram.type() == PacketType::close && ++closes > 3);
    };
    both.near.send(1);
    both.network.run_until([&] { return both.far.read == 2; });
    both.far.channel.reset();
    CHECK(!both.b.link->is_quiescent());
    both.await_failure(both.near, 20ms, "closed");
    CHECK(both.near.channel->delivered());
    both.network.run_until([&] { return both.b.link->is_quiescent(); }, 2ms);
}

TEST(closing_towards_a_silent_peer_ends_soon_and_leaves_nothing)
{
    Connected both;
    both.b.polling = false;
    both.near.send(100, Stream::full);
    both.network.run_for(1ms);
    both.near.channel.reset();
    both.network.run_until([&] { return both.a.link->is_quiescent(); }, 100ms);
    both.network.run_for(1ms);
    CHECK(both.a.link->arm(both.network.now()).tick_by == Instant::max());
}

TEST(both_sides_may_close_at_once)
{
    Connected both;
    both.near.channel->shut_down();
    both.far.channel.reset();
    both.network.run_until(
        [&] { return both.a.link->is_quiescent() && both.b.link->is_quiescent(); }, 3ms);
    const std::uint64_t sent = both.a.counters().sent;
    both.network.run_for(1s);
    CHECK(both.a.counters().sent <= sent + 1);
    CHECK(!both.near.failure);
}

} // namespace
} // namespace weft::test
