// SPDX-License-Identifier: BSD-3-Clause
// Buffered receive: messages lent in Weft's buffers.
#include "conformance/node.hpp"

using namespace weft;
using namespace weft::test;
using namespace std::chrono_literals;

namespace {

NodeOptions lending(std::size_t limit, std::size_t minimum, const std::string &engine = "")
{
    return {.engine = engine,
            .link = small_thresholds.link,
            .endpoint = {.lend_limit = limit, .lend_minimum = minimum}};
}

} // namespace

TEST(messages_are_lent_in_order_whole_up_to_the_limit_and_in_part_beyond)
{
    const std::size_t sizes[] = {1 << 20, 0, 100, 12'000, 30'000, 30'001, 300, 5};
    for (const auto &[limit, minimum] :
         {std::pair<std::size_t, std::size_t>{30'000, 3000}, {100, 10}, {1, 0}}) {
        Pair pair(small_thresholds, lending(limit, minimum));
        std::vector<std::vector<std::byte>> out;
        for (const std::size_t size : sizes)
            pair.a.send(pair.to_b, out.emplace_back(payload(size, size)), {.tag = size, .data = 9});

        std::vector<Completion> lent;
        for (const std::size_t size : sizes) {
            const Completion &done = lent.emplace_back(pair.b.expect());
            CHECK(done.is(WEFT_CLAIM) && done.tag == size && done.data == 9 &&
                  done.other() == pair.to_a);
            CHECK(done.length == (size <= limit ? size : minimum) &&
                  done.length + done.lost == size);
        }
        for (bool wanted = minimum != 10; const Completion &done : lent) {
            CHECK(holds(done.bytes(), done.tag));
            Inbox in(done.tag);
            if (wanted) {
                CHECK(pair.b.endpoint.claim(done.claimed(), in.room()));
                CHECK(pair.b.expect().length == done.tag && in.has(done.tag, done.tag));
            } else {
                must(pair.b.endpoint.discard(done.claimed()));
            }
            wanted = !wanted;
        }
        pair.a.expect_many(std::size(sizes));
        pair.a.expect_idle();
        pair.b.expect_idle();
    }
}

TEST(a_flood_waits_while_all_buffers_are_lent)
{
    constexpr std::uint64_t count = 1000;
    constexpr std::size_t fewest_buffers = 64;
    Pair pair(small_thresholds, lending(4096, 0, ",budget=64K"));
    for (std::uint64_t id = 0; id < count; ++id)
        pair.a.send(pair.to_b, payload(2000, id),
                    {.flags = WEFT_UNTAGGED | WEFT_INJECT | WEFT_QUIET});
    poll_until([&] { return pair.b.completions.size() == fewest_buffers; });
    poll_for(10ms);
    for (std::uint64_t id = 0; id < count; ++id) {
        CHECK(pair.b.completions.size() <= fewest_buffers);
        const Completion done = pair.b.expect();
        CHECK(done.is(WEFT_UNTAGGED) && done.length == 2000 && holds(done.bytes(), id));
        must(pair.b.endpoint.discard(done.claimed()));
    }
    pair.a.expect_idle();
    pair.b.expect_idle();
}

TEST(peers_take_turns_at_the_buffers)
{
    Pair pair(small_thresholds, lending(4096, 0, ",budget=64K"));
    for (int count = 0; count < 400; ++count)
        pair.a.send(pair.to_b, {}, {.flags = WEFT_QUIET});
    pair.a.send(pair.to_b, {}, {.flags = WEFT_ARRIVED});
    pair.a.expect();
    pair.b.send(pair.b.add(pair.b), {}, {.tag = 1, .flags = WEFT_QUIET});
    poll_for(1ms);
    int before = 0;
    for (Completion done = pair.b.expect(); done.tag != 1; done = pair.b.expect(), ++before)
        must(pair.b.endpoint.discard(done.claimed()));
    CHECK(before <= 64 + 1);
}

TEST(what_a_closed_peer_left_is_lent_or_reported_lost)
{
    Pair pair(small_thresholds, lending(1000, 100, ",budget=64K"));
    const std::vector<std::byte> large = payload(100'000, 1);
    constexpr std::uint64_t small_ones = 70;
    for (std::uint64_t id = 0; id < small_ones; ++id)
        pair.a.send(pair.to_b, payload(10, id), {.flags = WEFT_INJECT | WEFT_QUIET | WEFT_ARRIVED});
    pair.a.send(pair.to_b, large);
    pair.a.send(pair.to_b, {}, {.flags = WEFT_ARRIVED});
    pair.a.expect();
    (void)pair.a.close();

    for (std::uint64_t id = 0; id < small_ones; ++id) {
        const Completion done = pair.b.expect();
        CHECK(holds(done.bytes(), id));
        must(pair.b.endpoint.discard(done.claimed()));
    }
    CHECK_EQ(pair.b.expect(WEFT_ERR_PEER_GONE).other(), pair.to_a);
    must(pair.b.endpoint.discard(pair.b.expect().claimed()));
    pair.b.expect_idle();
}

TEST(closing_takes_back_what_was_lent)
{
    Node sender(0);
    Runtime runtime = Bed::current().attach(1, ",linger=5ms", "");
    Worker worker = must(runtime.open_worker({.listen = Bed::current().ip(1) + ":0"}));
    CompletionQueue queue = must(worker.open_queue());
    Endpoint endpoint =
        must(runtime.open_endpoint({.worker = &worker, .recv_queue = &queue, .lend_limit = 100}));
    sender.send(must(sender.runtime.add_peer(endpoint.address())), {}, {.flags = WEFT_ARRIVED});
    poll_until([&] { return queue.poll({}).empty() && !sender.completions.empty(); });
    must(endpoint.close());
    Completion room[1];
    CHECK(queue.poll(room).empty());
}

TEST(an_endpoint_that_lends_takes_no_receives)
{
    Node node(0, lending(100, 100));
    Inbox in(10);
    CHECK_CONTAINS(node.endpoint.recv(in.room()).error().message, "lend_limit");
    CHECK_EQ(node.endpoint.recv_multi(in.room(), 1).status, WEFT_ERR_INVALID);
    must_fail(node.endpoint.peek(), WEFT_ERR_INVALID);
    must_fail(node.runtime.open_endpoint({.lend_limit = WEFT_MAX_LENT + 1}), WEFT_ERR_LIMIT);
    must_fail(node.runtime.open_endpoint({.lend_limit = 1, .lend_minimum = 2}), WEFT_ERR_INVALID);
}

TEST(endpoints_that_lend_through_one_queue_cannot_take_each_others_messages)
{
    Pair pair({}, {.shares_worker = true});
    CompletionQueue queue = must(pair.b.worker.value().open_queue());
    const EndpointOptions options = {
        .worker = &pair.b.worker.value(), .recv_queue = &queue, .lend_limit = 100};
    Endpoint lenders[] = {must(pair.b.runtime.open_endpoint(options)),
                          must(pair.b.runtime.open_endpoint(options))};
    Completion lent[2];
    for (std::size_t at = 0; at < 2; ++at) {
        pair.a.send(must(pair.a.runtime.add_peer(lenders[at].address())), payload(100, at),
                    {.flags = WEFT_INJECT});
        poll_until([&] { return !queue.poll({&lent[at], 1}).empty(); });
    }
    must_fail(lenders[0].discard(lent[1].claimed()), WEFT_ERR_INVALID);
    must_fail(lenders[1].discard(lent[0].claimed()), WEFT_ERR_INVALID);
    must(lenders[0].close());
    CHECK(holds(lent[1].bytes(), 1));
    must(lenders[1].discard(lent[1].claimed()));
}
