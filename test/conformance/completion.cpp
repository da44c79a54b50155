// SPDX-License-Identifier: BSD-3-Clause
// Completion levels, counters, and room left.
#include "conformance/node.hpp"

#include <random>

using namespace weft;
using namespace weft::test;
using namespace std::chrono_literals;

namespace {

using Tally = std::vector<std::pair<std::uint64_t, std::uint64_t>>;

Tally tally(Node &node)
{
    Tally all;
    for (Counter &counter : node.counters) {
        const Counts counts = counter.poll();
        all.emplace_back(counts.done, counts.failed);
    }
    return all;
}

} // namespace

TEST(each_completion_level_waits_for_its_event_and_no_longer)
{
    for (const std::size_t size : {0U, 100U, 3000U}) {
        Pair pair(small_thresholds);
        pair.shake_hands();
        const std::vector<std::byte> out = payload(size, 1);
        pair.b.paused = true;
        for (const std::uint32_t level : {WEFT_DELIVERED, WEFT_ARRIVED, 0U})
            pair.a.send(pair.to_b, out, {.tag = level, .flags = level});
        const auto expect_only = [&](std::uint32_t level) {
            CHECK_EQ(pair.a.expect().tag, level);
            poll_for(10ms);
            CHECK(pair.a.completions.empty());
        };
        expect_only(0);
        pair.b.paused = false;
        expect_only(WEFT_ARRIVED);
        Inbox in(size);
        pair.b.recv(in.room(), {.tag = WEFT_DELIVERED});
        CHECK(pair.a.expect().length == size && in.has(size, 1));
        pair.a.expect_idle();
    }
}

TEST(at_once_gives_a_completion_exactly_when_the_post_was_only_queued)
{
    Pair pair(small_thresholds);
    Exposed target(pair.b, Exposed::In::pool, 8);
    const std::vector<std::byte> out = payload(1 << 20, 1);
    std::vector<std::byte> in(out.size());
    std::array<std::size_t, 2> outcomes{};
    const auto note = [&](Posted posted) {
        CHECK(posted);
        ++outcomes[posted.status == WEFT_OK ? 0 : 1];
        pair.a.expect_many(posted.status == WEFT_QUEUED ? 1 : 0);
    };
    for (const std::size_t size : {8U, 8U, 200U, 1U << 20}) {
        pair.b.recv(in);
        note(pair.a.endpoint.send(pair.to_b, std::span(out).first(size), {.flags = WEFT_AT_ONCE}));
        CHECK(holds(pair.b.expect().bytes(), 1));
        std::array<std::byte, 8> word{};
        note(pair.a.endpoint.read({pair.to_b, target.region.key()}, std::span(word),
                                  {.flags = WEFT_AT_ONCE}));
        CHECK(holds(word, 0));
    }
    CHECK(outcomes[0] >= 2 && outcomes[1] >= 1);
    pair.a.expect_idle();
}

TEST(a_large_send_with_a_level_completes_only_once_its_bytes_are_in_place)
{
    Pair pair(small_thresholds);
    for (const std::uint32_t level : {WEFT_ARRIVED, WEFT_DELIVERED}) {
        for (const std::size_t size : size_of_each_protocol) {
            const std::vector<std::byte> out = payload(size, level);
            Inbox in(size);
            pair.b.recv(in.room());
            pair.a.send(pair.to_b, out, {.flags = level});
            pair.a.expect();
            CHECK(pair.b.completions.size() == 1 && pair.b.expect().ok() && in.has(size, level));
        }
    }
    pair.a.expect_idle();
}

TEST(a_send_with_a_level_succeeds_although_its_receiver_closes_at_once)
{
    for (const std::uint32_t level : {WEFT_ARRIVED, WEFT_DELIVERED}) {
        for (const std::size_t size : size_of_each_protocol) {
            Pair pair(small_thresholds, {.engine = ",linger=30s", .link = small_thresholds.link});
            const std::vector<std::byte> out = payload(size, 1);
            Inbox in(size);
            pair.b.recv(in.room());
            pair.a.send(pair.to_b, out, {.flags = level});
            pair.b.expect();
            must(pair.b.close());
            pair.a.expect();
        }
    }
}

TEST(counters_count_each_kind_and_its_errors_whether_quiet_or_not)
{
    for (const Exposed::In where : Exposed::both) {
        Pair pair({.link = small_thresholds.link, .counts = true});
        Node &a = pair.a;
        const std::vector<std::byte> out = payload(1 << 20, 1);
        std::vector<std::byte> in(1 << 20);
        pair.shake_hands();
        for (const std::size_t size : size_of_each_protocol) {
            pair.b.recv(std::span(in).first(size == 100 ? 1 : size),
                        {.flags = size == 12'000 ? WEFT_QUIET : 0});
            a.send(pair.to_b, std::span(out).first(size), {.flags = WEFT_QUIET});
        }
        pair.b.expect(WEFT_ERR_TRUNCATED);
        pair.b.expect();

        Exposed target(pair.b, where, out.size());
        const Remote at{pair.to_b, target.region.key()};
        const AccessOptions quiet = {.flags = WEFT_QUIET};
        std::uint64_t word = 0;
        for (const std::size_t size : {8U, 1U << 20}) {
            CHECK(a.endpoint.write(at, std::span(out).first(size), quiet));
            CHECK(a.endpoint.read(at, std::span(in).first(size), quiet));
        }
        CHECK(a.endpoint.atomic<std::uint64_t>(at, WEFT_OP_SUM, {.operand = &word}, quiet));
        CHECK(a.endpoint.atomic<std::uint64_t>(at, WEFT_OP_SUM, {.operand = &word, .result = &word},
                                               quiet));
        CHECK(a.endpoint.atomic<std::uint64_t>(at, WEFT_OP_LOAD, {.result = &word}, quiet));
        CHECK(a.endpoint.write(at + 1, std::span(out), quiet));
        CHECK(a.endpoint.read(at + 1, std::span(in), quiet));
        a.expect(WEFT_ERR_RANGE);
        a.expect(WEFT_ERR_RANGE);

        // The handshake was a message each way.
        poll_until(
            [&] { return tally(a) == Tally{{4, 0}, {1, 0}, {4, 1}, {3, 1}, {0, 0}, {0, 0}}; });
        CHECK(tally(pair.b) == Tally{{1, 0}, {3, 1}, {0, 0}, {0, 0}, {4, 1}, {3, 1}});
        CHECK_EQ(weft_counter_close(a.counters[0].handle()), WEFT_ERR_BUSY);
        a.expect_idle();
    }
}

TEST(a_counter_can_be_bound_to_an_open_endpoint)
{
    Pair pair({.counts = true});
    Counter &first = pair.b.counters[1];
    Counter &second = pair.b.counters[2];
    pair.shake_hands();
    const std::uint64_t before = first.poll().done;
    must_fail(pair.b.endpoint.bind_counters({.recv = &pair.a.counters[1]}), WEFT_ERR_INVALID);
    CHECK(pair.b.endpoint.bind_counters({.recv = &second}));
    const std::uint64_t sent = pair.b.counters[0].poll().done;
    pair.shake_hands();
    CHECK(first.poll().done == before && second.poll().done == before);
    CHECK_EQ(pair.b.counters[0].poll().done, 2 * sent);
}

TEST(the_room_left_is_what_is_accepted)
{
    Pair pair;
    const weft_room empty = pair.a.endpoint.room();
    pair.a.recv({}, {.context = &pair});
    CHECK_EQ(pair.a.endpoint.room().receives, empty.receives - 1);
    CHECK(pair.a.endpoint.cancel(&pair));
    pair.a.expect(WEFT_ERR_CANCELED);
    CHECK_EQ(pair.a.endpoint.room().receives, empty.receives);

    // Nothing leaves behind a fence that waits for a receive.
    pair.a.send(pair.to_b, {}, {.flags = WEFT_DELIVERED | WEFT_QUIET});
    pair.settle();
    pair.a.send(pair.to_b, {}, {.flags = WEFT_FENCE | WEFT_QUIET});
    const std::size_t room = pair.a.endpoint.room(pair.to_b).sends;
    CHECK(room == empty.sends - 1 && room == pair.a.endpoint.room().sends);
    std::size_t accepted = 0;
    while (pair.a.endpoint.send(pair.to_b, std::span<char>(), {.flags = WEFT_QUIET}))
        ++accepted;
    CHECK(accepted == room && pair.a.endpoint.room(pair.to_b).sends == 0);
    pair.b.recv({});
    poll_until([&] { return pair.a.endpoint.room().sends == empty.sends; });
}

TEST(completions_that_no_one_posted_for_hold_their_senders_back_while_unread)
{
    constexpr std::uint64_t crowd = 1 << 18;
    constexpr std::uint64_t count = crowd + 5000;
    Pair pair;
    Exposed target(pair.b, Exposed::In::pool, 8);
    pair.shake_hands();
    pair.b.paused = true;
    const auto poll_unread_until = [&](auto condition) {
        poll_until([&] { return pair.b.endpoint.poll({}).empty() && condition(); });
    };
    const std::size_t room = pair.b.endpoint.room().receives;
    const auto unread = [&] { return room - pair.b.endpoint.room().receives; };
    for (std::uint64_t data = 0; data < count; ++data)
        poll_unread_until([&] {
            return pair.a.endpoint.write({pair.to_b, target.region.key()}, std::span<char>(),
                                         {.data = data, .flags = WEFT_QUIET | WEFT_MORE});
        });
    poll_unread_until([&] { return unread() >= crowd; });
    const auto end = Bed::current().now() + 20ms;
    poll_unread_until([&] { return Bed::current().now() > end; });
    CHECK(unread() <= crowd + 1024);

    pair.b.paused = false;
    std::uint64_t in_order = 0;
    while (in_order < count && pair.b.next().data == in_order)
        ++in_order;
    CHECK_EQ(in_order, count);
}

TEST(completions_keep_their_order_whatever_room_each_poll_has)
{
    constexpr std::uint64_t count = 3000;
    Pair pair;
    pair.shake_hands();
    std::mt19937_64 random(seed());
    std::vector<std::uint64_t> inbox(count);
    std::array<Completion, 5> room;
    std::uint64_t sent = 0;
    std::uint64_t posted = 0;
    std::uint64_t completed = 0;
    pair.b.paused = true;
    poll_until([&] {
        for (auto more = random() % 4; more > 0 && sent < count; --more, ++sent)
            pair.a.send(pair.to_b, std::as_bytes(std::span(&sent, 1)),
                        {.flags = WEFT_INJECT | WEFT_QUIET});
        // So some receives are early and some late, and some completions find older ones unread.
        for (auto more = random() % 4; more > 0 && posted < count; --more, ++posted)
            pair.b.recv(std::as_writable_bytes(std::span(&inbox[posted], 1)));
        for (const Completion &done : pair.b.endpoint.poll(std::span(room).first(random() % 6))) {
            CHECK(done.ok() && done.buffer == &inbox[completed] && inbox[completed] == completed);
            ++completed;
        }
        return completed == count;
    });
    pair.b.paused = false;
}
