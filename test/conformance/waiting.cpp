// SPDX-License-Identifier: BSD-3-Clause
// Sleeping in weft_wait, and on the descriptor.
#include "conformance/processes.hpp"
#include "conformance/sleep.hpp"
#include "runtime/descriptor.hpp"

#include <weft/rpc.hpp>

#include <sys/epoll.h>

#include <random>

using namespace weft;
using namespace weft::test;
using namespace std::chrono_literals;

namespace {

void need_signals()
{
    if (!Bed::current().signals_arrivals())
        skip("this link has no descriptor, so its sleepers wake by a timer");
}

/// Whether the node is armed, and its descriptor quiet.
bool fall_asleep(Node &node)
{
    for (int tries = 0; tries < 100; ++tries)
        if (arm(node); !is_readable(node.endpoint))
            return true;
    return false;
}

/// Each round says whether its sleeper was woken at once. A timer may do that for one of them, and
/// the kernel may defer a datagram in another.
void expect_wake_ups(const std::function<bool()> &round)
{
    int missed = 0;
    for (int left = 12; left > 0; --left)
        missed += round() ? 0 : 1;
    CHECK(missed <= 1);
}

/// How often a second the node is polled, if it sleeps on its descriptor whenever it may.
double polls_per_second(Node &node)
{
    constexpr auto settling = 200ms;
    constexpr auto counted = 500ms;
    must(node.endpoint.descriptor());
    const auto start = Bed::current().now() + settling;
    int polls = 0;
    for (auto now = Bed::current().now(); now < start + counted; now = Bed::current().now()) {
        polls += now >= start ? 1 : 0;
        node.poll();
        if (node.endpoint.arm())
            CHECK(is_readable(node.endpoint, 60'000));
    }
    return polls / std::chrono::duration<double>(counted).count();
}

void spin_for(std::chrono::nanoseconds time)
{
    for (const auto end = Bed::current().now() + time; Bed::current().now() < end;) {
    }
}

constexpr std::uint64_t stress_rounds = 3000;

} // namespace

TEST(a_wait_returns_what_is_ready_or_else_nothing_when_its_time_is_up)
{
    Pair pair;
    pair.shake_hands();
    Completion done[2];
    CHECK(pair.a.endpoint.wait(done, 0ms).empty());
    const auto start = Bed::current().now();
    CHECK(pair.a.endpoint.wait(done, 30ms).empty());
    CHECK(Bed::current().now() - start >= 30ms);

    const Peer self = pair.a.add(pair.a);
    Inbox in(100);
    pair.a.recv(in.room(), {.tag = 1});
    pair.a.send(self, payload(100, 1), {.tag = 1, .flags = WEFT_QUIET | WEFT_INJECT});
    CHECK(pair.a.endpoint.wait({}).empty()); // With no room, it only waits until there is one.
    CHECK(pair.a.endpoint.wait(done).size() == 1 && done->tag == 1 && in.has(100, 1));
}

TEST(a_sleeper_connects_sends_and_receives_in_every_protocol)
{
    for (const std::size_t size : size_of_each_protocol) {
        for (const bool sleeper_sends : {false, true}) {
            Pair pair(small_thresholds);
            const std::vector<std::byte> out = payload(size, size);
            Inbox in(size);
            pair.b.recv(in.room());
            Node &sleeper = sleeper_sends ? pair.a : pair.b;
            Node &other = sleeper_sends ? pair.b : pair.a;
            pair.a.send(pair.to_b, out);
            sleep_beside(sleeper, 1, [&, from = Bed::current().now() + 5ms] {
                if (Bed::current().now() >= from)
                    other.poll();
            });
            sleeper.paused = false;
            pair.a.expect();
            CHECK(pair.b.expect().length == size && in.has(size, size));
        }
    }
}

TEST(a_sleeping_sender_gets_room_and_credit_from_a_receiver_that_is_late)
{
    constexpr std::size_t count = 400;
    constexpr std::size_t size = 5000;
    Pair pair({.engine = ",budget=256K"});
    pair.shake_hands();
    const std::vector<std::byte> out = payload(size, 1);
    for (std::size_t sent = 0; sent < count; ++sent)
        pair.a.send(pair.to_b, out);
    std::vector<Inbox> in(count, Inbox(size));
    std::size_t posted = 0;
    sleep_beside(pair.a, count, [&, from = Bed::current().now() + 20ms] {
        pair.b.poll();
        if (Bed::current().now() >= from && posted < count &&
            pair.b.endpoint.recv(in[posted].room()))
            ++posted;
    });
    for (; posted < count; ++posted)
        pair.b.recv(in[posted].room());
    pair.a.paused = false;
    pair.b.expect_many(count);
    CHECK(std::ranges::all_of(in, [](const Inbox &one) { return one.has(size, 1); }));
}

TEST(a_sleeper_goes_on_dialling_until_the_connect_timeout)
{
    Node node(0, {.engine = ",connect_timeout=200ms"});
    const weft_address nobody = Node(1).address;
    node.send(must(node.runtime.add_peer(nobody)), {});
    CHECK_EQ(sleep_for_next(node).status, WEFT_ERR_UNREACHABLE);
}

TEST(arming_is_refused_for_what_the_user_may_not_have_seen)
{
    Pair pair;
    weft_worker *worker = weft_endpoint_worker(pair.b.endpoint.handle());
    CHECK_EQ(weft_worker_arm(worker), WEFT_ERR_INVALID);
    CHECK_CONTAINS(weft_last_error(), "weft_worker_descriptor");
    pair.shake_hands();

    // What leaves no completion, such as a count or an unexpected message, is owed one look.
    arm(pair.b);
    pair.settle();
    CHECK_EQ(weft_worker_arm(worker), WEFT_AGAIN);

    arm(pair.b);
    pair.b.send(pair.b.add(pair.b), {});
    for (int tries = 0; tries < 10; ++tries)
        CHECK_EQ(weft_worker_arm(worker), WEFT_AGAIN);
    arm(pair.b);
    CHECK_EQ(pair.b.completions.size(), 1U);
}

TEST(a_count_that_has_changed_is_owed_a_look_before_sleeping)
{
    Pair pair({.counts = true});
    pair.shake_hands();
    Counter &sends = pair.a.counters[0];
    arm(pair.a);
    const std::uint64_t before = sends.poll().done;
    pair.a.send(pair.to_b, {}, {.flags = WEFT_QUIET});
    CHECK(!pair.a.endpoint.arm());
    CHECK_EQ(sends.poll().done, before + 1);
}

TEST(a_call_and_each_message_wake_the_descriptor)
{
    need_signals();
    expect_wake_ups([] {
        Pair pair;
        CHECK(fall_asleep(pair.b));
        pair.a.send(pair.to_b, {});
        return is_readable(pair.b.endpoint);
    });
    // Both call at once, or one; the link is in use, or has been idle.
    for (const bool crossed : {false, true}) {
        Pair pair;
        if (crossed)
            pair.b.send(pair.to_a, {}, {.tag = 1, .flags = WEFT_QUIET});
        pair.shake_hands();
        for (const auto idle : {0ms, 10ms}) {
            expect_wake_ups([&] {
                poll_for(idle);
                pair.b.recv({});
                CHECK(fall_asleep(pair.b));
                pair.a.send(pair.to_b, {}, {.flags = WEFT_QUIET});
                const bool woken = is_readable(pair.b.endpoint);
                pair.b.expect();
                return woken;
            });
        }
    }
}

TEST(a_remote_calls_timeout_wakes_the_descriptor)
{
    need_real_time();
    Node node(0);
    must(serve(node.endpoint, 1));
    const Peer self = node.add(node);
    const auto has_timed_out = [&] {
        return std::ranges::count(node.completions, WEFT_ERR_TIMEOUT, &Completion::status) != 0;
    };
    // An idle worker's only other timer is the scan of its peers, every 100 ms.
    expect_wake_ups([&] {
        CHECK(call(node.endpoint, self, std::span<char>(), std::span<char>(),
                   {.method = 1, .timeout = 3ms}));
        for (arm(node); !has_timed_out(); arm(node))
            if (!is_readable(node.endpoint, 50))
                return false;
        node.completions.clear();
        return true;
    });
}

TEST(the_descriptor_works_in_an_epoll_set)
{
    need_signals();
    expect_wake_ups([] {
        Pair pair;
        const Descriptor set(epoll_create1(0));
        epoll_event event{.events = EPOLLIN, .data = {}};
        CHECK_EQ(epoll_ctl(set.get(), EPOLL_CTL_ADD, must(pair.b.endpoint.descriptor()), &event),
                 0);
        CHECK(fall_asleep(pair.b));
        pair.a.send(pair.to_b, {});
        Bed::current().let_packets_land();
        return epoll_wait(set.get(), &event, 1, 0) == 1;
    });
}

TEST(a_local_sender_that_has_never_polled_wakes_the_descriptor)
{
    if (!Bed::current().is_local())
        skip("a network sender has to poll to connect");
    Pair pair;
    pair.a.paused = true;
    pair.a.send(pair.to_b, {});
    pair.b.recv({});
    pair.b.expect();
    expect_wake_ups([&] {
        pair.b.recv({});
        CHECK(fall_asleep(pair.b));
        pair.a.send(pair.to_b, {});
        const bool woken = is_readable(pair.b.endpoint);
        pair.b.expect();
        return woken;
    });
}

TEST(room_on_the_link_wakes_the_descriptor)
{
    if (!Bed::current().signals_room())
        skip("on this link a sender finds room again by a timer");
    constexpr std::size_t size = 2 << 20;
    Pair pair({.link = ",rendezvous=2M"});
    pair.shake_hands();
    const std::vector<std::byte> out = payload(size - 1, 1);
    Inbox in(size);
    expect_wake_ups([&] {
        pair.b.recv(in.room());
        pair.a.send(pair.to_b, out);
        poll_until([&] { return in.room()[0] == out[0]; });
        CHECK(fall_asleep(pair.a));
        for (int polls = 0; polls < 100; ++polls)
            pair.b.poll();
        // A card that found no buffer tries again on a timer of its own.
        const bool woken = is_readable(pair.a.endpoint, Bed::current().has_card() ? 20 : 0);
        pair.a.expect();
        CHECK(pair.b.expect().ok() && in.has(size - 1, 1));
        in.room()[0] = ~out[0];
        return woken;
    });
}

TEST(a_sleeper_is_left_in_peace_while_its_peer_does_nothing)
{
    need_real_time();
    const auto most = [](bool is_signalled) { return is_signalled ? 100 : 600; };
    Pair pair({.engine = ",peer_timeout=60s", .link = ",rendezvous=2M"});
    pair.shake_hands();
    pair.a.recv({}, {.from = pair.to_b});
    CHECK(polls_per_second(pair.a) < most(Bed::current().signals_arrivals()));

    // The link fills up.
    const std::vector<std::byte> out = payload(1 << 20, 1);
    Inbox in(out.size());
    pair.b.recv(in.room());
    pair.a.send(pair.to_b, out);
    poll_until([&] { return in.room()[0] == out[0]; });
    CHECK(polls_per_second(pair.a) < most(Bed::current().signals_room()));
    CHECK(pair.b.expect().ok() && in.has(out.size(), 1));
}

ROLE(answer_after_a_moment)
{
    Node node(1);
    const Peer parent = meet_parent(node);
    std::mt19937_64 random(seed() + 1);
    for (std::uint64_t round = 0; round < stress_rounds; ++round) {
        node.recv({}, {.from = parent});
        CHECK_EQ(sleep_for_next(node).data, round);
        spin_for(1ns * (random() % 20'000));
        node.send(parent, {}, {.data = round, .flags = WEFT_QUIET});
        tell_parent("sent");
    }
    node.recv({}, {.from = parent});
    sleep_for_next(node);
}

TEST(no_wake_up_is_lost_when_a_message_races_with_arming)
{
    need_processes();
    Node node(0);
    Process process("answer_after_a_moment");
    const Peer peer = meet(node, process);
    must(node.endpoint.descriptor());
    std::mt19937_64 random(seed());
    std::uint64_t armed = 0;
    std::uint64_t late = 0;
    for (std::uint64_t round = 0; round < stress_rounds; ++round) {
        node.recv({}, {.from = peer});
        node.send(peer, {}, {.data = round, .flags = WEFT_QUIET});
        if (round == 0)
            poll_until([&] { return process.has_spoken(); });
        spin_for(1ns * (random() % 20'000));
        arm(node);
        process.hear();
        if (node.completions.empty()) {
            ++armed;
            late += is_readable(node.endpoint) ? 0 : 1;
        }
        CHECK_EQ(node.expect().data, round);
    }
    // The kernel may defer a datagram, and a local sender has no fence: a timer covers that.
    CHECK(armed > 0 && late <= stress_rounds / 1000);
}
