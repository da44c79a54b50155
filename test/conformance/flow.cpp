// SPDX-License-Identifier: BSD-3-Clause
// Bounded memory, and no deadlock.
#include "conformance/node.hpp"

#include <weft/telemetry.hpp>

#include <numeric>

using namespace weft;
using namespace weft::test;
using namespace std::chrono_literals;

TEST(unexpected_payloads_stay_within_the_budget)
{
    constexpr std::size_t budget = 1 << 20;
    constexpr std::size_t size = 4000;
    constexpr std::size_t count = 5000;
    Pair pair({.engine = ",budget=1M"});
    const std::vector<std::byte> out = payload(size, 1);
    for (std::size_t sent = 0; sent < count; ++sent)
        pair.a.send(pair.to_b, out);

    // A late message gets past the early ones, of which only those within the budget completed.
    pair.settle();
    poll_for(5ms);
    const std::size_t kept = pair.a.completions.size();
    constexpr std::size_t initial_credit = 128 << 10;
    CHECK(kept * size >= budget / 2 && kept * size <= budget + initial_credit);

    for (std::size_t received = 0; received < count; ++received) {
        Inbox in(size);
        pair.b.recv(in.room());
        CHECK(pair.b.expect().length == size && in.has(size, 1));
    }
    pair.a.expect_many(count);

    // With the budget free again, sends complete without a receive.
    poll_for(5ms);
    poll_until([polls = 0]() mutable { return ++polls > 100; }); // So a tick has passed.
    pair.a.recv({});
    pair.b.send(pair.to_a, {});
    pair.a.expect();
    pair.a.send(pair.to_b, out);
    pair.a.expect();
}

TEST(a_sender_never_waits_for_credit_while_its_receiver_keeps_up)
{
    Pair pair;
    const std::vector<std::byte> out = payload(1000, 1);
    Inbox in(out.size());
    for (int round = 0; round < 200; ++round) {
        pair.b.recv(in.room());
        pair.a.send(pair.to_b, out, {.flags = WEFT_QUIET});
        pair.b.expect();
        pair.a.recv({});
        pair.b.send(pair.to_a, {}, {.flags = WEFT_QUIET});
        pair.a.expect();
    }
    const Report peers = must(Report::of(pair.a.endpoint, WEFT_TOPIC_PEERS));
    const Field *stalls = peers.begin()->find("credit_stalls");
    CHECK(stalls && stalls->value == 0);
}

TEST(a_peer_that_leaves_gives_its_window_to_the_next)
{
    // The budget has room for one window that takes this message without a receive.
    const NodeOptions options = {.engine = ",budget=1M", .link = ",rendezvous=512K"};
    const std::vector<std::byte> out = payload(200'000, 1);
    Node server(1, options);
    for (int turn = 0; turn < 2; ++turn) {
        Node client(0, options);
        client.send(client.add(server), out);
        client.expect();
        Inbox in(out.size());
        server.recv(in.room());
        CHECK(server.expect().ok() && in.has(out.size(), 1));
        server.recv({}, {.from = server.add(client)});
        (void)client.close();
        server.expect(WEFT_ERR_PEER_GONE);
    }
}

TEST(copies_of_injects_give_their_room_back)
{
    Pair pair({.engine = ",budget=1M"});
    const std::vector<std::byte> out = payload(WEFT_MAX_INJECT, 1);
    Inbox in(out.size());
    for (std::size_t copied = 0; copied <= 1 << 20; copied += out.size()) {
        pair.b.recv(in.room(), {.flags = WEFT_QUIET});
        pair.a.send(pair.to_b, out, {.flags = WEFT_INJECT | WEFT_ARRIVED});
        pair.a.expect();
    }
    CHECK(in.has(out.size(), 1));
}

TEST(both_sides_may_send_thousands_of_large_messages_before_receiving)
{
    constexpr std::size_t count = 2000;
    constexpr std::size_t size = 20'000;
    Pair pair(small_thresholds);
    const std::vector<std::byte> out = payload(size, 1);
    for (std::size_t sent = 0; sent < count; ++sent) {
        CHECK(pair.a.endpoint.send(pair.to_b, std::span(out)));
        CHECK(pair.b.endpoint.send(pair.to_a, std::span(out)));
    }
    pair.settle();
    std::vector<Inbox> inboxes(2 * count, Inbox(size));
    for (std::size_t at = 0; at < inboxes.size(); ++at)
        (at % 2 == 0 ? pair.a : pair.b).recv(inboxes[at].room());
    pair.a.expect_many(2 * count);
    pair.b.expect_many(2 * count);
    CHECK(std::ranges::all_of(inboxes, [](const Inbox &in) { return in.has(size, 1); }));
}

TEST(unread_completions_hold_the_sender_back_and_none_is_lost)
{
    constexpr std::uint64_t max_unread = 1 << 18;
    Pair pair({.engine = ",budget=256M"});
    pair.a.paused = true;
    std::uint64_t accepted = 0;
    const auto offer = [&] {
        return pair.a.endpoint.send(pair.to_b, std::span<std::byte>(), {.tag = accepted});
    };
    poll_until([&] {
        pair.a.endpoint.poll({});
        while (offer())
            ++accepted;
        return accepted >= max_unread;
    });
    poll_until([&, left = 1000]() mutable {
        pair.a.endpoint.poll({});
        while (offer())
            ++accepted;
        return left-- == 0;
    });
    CHECK(accepted < 2 * max_unread);
    CHECK(std::ranges::any_of(must(Report::of(pair.a.endpoint, WEFT_TOPIC_WAITS)), [](Row row) {
        return row.text("limit").starts_with("262144 unread");
    }));

    pair.a.paused = false;
    for (std::uint64_t tag = 0; tag < accepted; ++tag)
        CHECK(pair.a.expect().tag == tag);
    CHECK(offer());
}

TEST(a_sender_to_a_peer_that_does_not_poll_is_told_to_try_again)
{
    Pair pair;
    pair.shake_hands();
    pair.b.paused = true;
    std::vector<std::uint64_t> numbers(100'000);
    std::iota(numbers.begin(), numbers.end(), 0);
    std::uint64_t accepted = 0;
    while (pair.a.endpoint.send(pair.to_b, std::span(&accepted, 1),
                                {.flags = WEFT_INJECT | WEFT_QUIET}))
        CHECK(++accepted < numbers.size());
    // A card's queue is full before the backlog is, and that refuses only injects.
    while (Bed::current().has_card() &&
           pair.a.endpoint.send(pair.to_b, std::span(&numbers[accepted], 1), {.flags = WEFT_QUIET}))
        CHECK(++accepted < numbers.size());
    CHECK(pair.a.endpoint.send(pair.to_b, std::span(&accepted, 1)).again());

    pair.b.paused = false;
    std::vector<std::uint64_t> in(accepted);
    for (std::uint64_t &number : in)
        CHECK(pair.b.endpoint.recv(std::span(&number, 1)));
    pair.b.expect_many(accepted);
    for (std::uint64_t at = 0; at < accepted; ++at)
        CHECK(in[at] == at);
}
