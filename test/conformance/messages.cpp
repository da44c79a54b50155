// SPDX-License-Identifier: BSD-3-Clause
// Messages of every size and shape arrive whole.
#include "conformance/node.hpp"

#include <memory>
#include <numeric>
#include <random>
#include <set>

using namespace weft;
using namespace weft::test;

namespace {

enum class Order { expected, unexpected };
constexpr Order both_orders[] = {Order::expected, Order::unexpected};

/// Posts the two sides of one message in that order, and returns the receive's completion.
Completion exchange(Pair &pair, Order order, const SendOp &send, const RecvOp &recv)
{
    const auto post_recv = [&] { post([&] { return pair.b.endpoint.recv(std::span(&recv, 1)); }); };
    if (order == Order::expected)
        post_recv();
    post([&] { return pair.a.endpoint.send(std::span(&send, 1)); });
    if (order == Order::unexpected) {
        pair.settle();
        post_recv();
    }
    CHECK(pair.a.expect().is_send());
    return pair.b.next();
}

void check_arrives(Pair &pair, Order order, std::size_t size)
{
    const std::vector<std::byte> out = payload(size, size);
    Inbox in(size + 3);
    const Completion done =
        exchange(pair, order, SendOp(pair.to_b, std::span(out), {.tag = size, .data = ~size}),
                 RecvOp(in.room(), {.tag = size, .context = &in}));
    CHECK(done.ok() && done.flags == (WEFT_RECV | WEFT_DATA));
    CHECK(done.context == &in && done.buffer == in.room().data() && done.other() == pair.to_a);
    CHECK(done.length == size && done.lost == 0 && done.tag == size && done.data == ~size);
    CHECK(in.has(size, size));
}

void check_sizes_around_thresholds(const NodeOptions &options)
{
    Pair pair(options);
    pair.shake_hands();
    const Path path = must(pair.a.endpoint.path(pair.to_b));
    std::set<std::size_t> sizes;
    // Besides the thresholds: where a record, a stash, a packet or a copy takes one more piece.
    for (const std::size_t edge : std::initializer_list<std::size_t>{
             0, 8, 16, 48, 512, 4096, 8 << 10, 16 << 10, 32 << 10, 64 << 10, 1 << 20,
             path.eager_limit, 2 * path.eager_limit, path.rendezvous_from})
        for (std::size_t size = edge < 9 ? 0 : edge - 9; size <= edge + 9;
             size += edge < 1 << 20 ? 1 : 3)
            sizes.insert(size);
    for (const std::size_t size : sizes)
        for (const Order order : both_orders)
            check_arrives(pair, order, size);
}

std::vector<Segment> cut(std::span<std::byte> bytes, std::size_t pieces, std::mt19937_64 &random)
{
    std::vector<std::size_t> ends(pieces, bytes.size());
    for (std::size_t &end : std::span(ends).subspan(1))
        end = random() % 4 == 0 ? 0 : random() % (bytes.size() + 1);
    std::ranges::sort(ends);
    std::vector<Segment> segments;
    for (std::size_t start = 0; const std::size_t end : ends)
        segments.push_back({bytes.data() + start, end - start}), start = end;
    return segments;
}

} // namespace

TEST(sizes_around_the_default_thresholds_arrive) { check_sizes_around_thresholds({}); }

TEST(sizes_around_other_thresholds_arrive)
{
    check_sizes_around_thresholds({.link = ",eager=100,rendezvous=3000,grant=4K"});
    check_sizes_around_thresholds({.link = ",eager=0,rendezvous=2M"});
    check_sizes_around_thresholds({.link = ",rendezvous=0"});
}

TEST(the_thresholds_choose_the_protocol)
{
    Pair pair(small_thresholds);
    pair.shake_hands();
    const auto counts = [&] {
        const Sent sent = sent_by(pair.a.endpoint);
        return std::array{sent.eager, sent.segmented, sent.read, sent.granted};
    };
    const std::size_t rendezvous = Bed::current().reads() ? 2 : 3;
    for (const auto &[size, protocol] : std::initializer_list<std::pair<std::size_t, std::size_t>>{
             {256, 0}, {257, 1}, {(16 << 10) - 1, 1}, {16 << 10, rendezvous}}) {
        auto expected = counts();
        ++expected[protocol];
        check_arrives(pair, Order::expected, size);
        CHECK(counts() == expected);
    }
}

TEST(an_empty_message_with_a_null_buffer_carries_its_data)
{
    Pair pair;
    for (const Order order : both_orders) {
        const Completion done =
            exchange(pair, order, SendOp(pair.to_b, std::span<std::byte>(), {.data = 77}),
                     RecvOp(std::span<std::byte>()));
        CHECK(done.ok() && done.length == 0 && (done.flags & WEFT_DATA) != 0 && done.data == 77);
    }
}

TEST(a_short_buffer_truncates_in_every_protocol)
{
    Pair pair(small_thresholds);
    for (const std::size_t size : size_of_each_protocol) {
        for (const std::size_t room : {std::size_t{0}, std::size_t{10}, size / 2, size - 1}) {
            for (const Order order : both_orders) {
                const std::vector<std::byte> out = payload(size, room);
                Inbox in(room);
                const Completion done =
                    exchange(pair, order, SendOp(pair.to_b, std::span(out), {.tag = 5}),
                             RecvOp(in.room(), {.tag = 5}));
                CHECK_EQ(done.status, WEFT_ERR_TRUNCATED);
                CHECK(done.length == room && done.lost == size - room && done.tag == 5);
                CHECK(in.has(room, room));
                CHECK_CONTAINS(pair.b.runtime.explain(done), std::to_string(size) + " bytes");
                check_arrives(pair, order, size);
            }
        }
    }
}

TEST(vectors_may_be_cut_differently_on_each_side)
{
    Pair pair(small_thresholds);
    std::mt19937_64 random(seed());
    for (std::uint64_t round = 0; round < 90; ++round) {
        const std::size_t size = size_of_each_protocol[round % 3] - random() % 50;
        std::vector<std::byte> out = payload(size, round);
        Inbox in(size);
        const auto from = cut(out, 1 + random() % WEFT_MAX_SEGMENTS, random);
        const auto to = cut(in.room(), 1 + random() % WEFT_MAX_SEGMENTS, random);
        const Completion done = exchange(pair, both_orders[round % 2],
                                         SendOp(pair.to_b, std::span(from)), RecvOp(std::span(to)));
        CHECK(done.ok() && done.length == size && in.has(size, round));
    }
}

TEST(pool_buffers_work_on_either_side)
{
    Pair pair;
    constexpr std::size_t size = (3 << 20) + 5;
    const Buffer source = must(pair.a.runtime.allocate(size));
    const Buffer target = must(pair.b.runtime.allocate(size));
    std::vector<std::byte> plain_source(size);
    std::vector<std::byte> plain_target(size);
    std::uint64_t id = 0;
    for (const std::span<std::byte> out : {source.bytes(), std::span(plain_source)}) {
        for (const std::span<std::byte> in : {target.bytes(), std::span(plain_target)}) {
            fill(out, ++id);
            CHECK(exchange(pair, both_orders[id % 2], SendOp(pair.to_b, out), RecvOp(in)).ok());
            CHECK(holds(in, id));
        }
    }
}

TEST(an_inject_leaves_its_buffer_free_even_if_it_has_to_wait)
{
    // Enough to outrun the receiver's credit.
    constexpr std::uint64_t count = 3000;
    const auto size_of = [](std::uint64_t id) { return id * 37 % (WEFT_MAX_INJECT + 1); };
    for (const char *link : {"", ",eager=64", ",rendezvous=0"}) {
        Pair pair({.link = link});
        std::vector<std::byte> out(WEFT_MAX_INJECT);
        for (std::uint64_t id = 0; id < count; ++id) {
            fill(out, id);
            pair.a.send(pair.to_b, std::span(out).first(size_of(id)),
                        {.flags = WEFT_INJECT | WEFT_QUIET});
        }
        fill(out, count);
        for (std::uint64_t id = 0; id < count; ++id) {
            Inbox in(WEFT_MAX_INJECT);
            pair.b.recv(in.room());
            CHECK(pair.b.expect().length == size_of(id) && in.has(size_of(id), id));
        }
        CHECK(pair.a.completions.empty());
    }
}

TEST(quiet_operations_report_only_failure)
{
    Pair pair(small_thresholds);
    for (const std::size_t size : size_of_each_protocol) {
        const std::vector<std::byte> out = payload(size, size);
        Inbox whole(size);
        Inbox part(size - 1);
        for (Inbox *in : {&whole, &part}) {
            pair.b.recv(in->room(), {.context = in, .flags = WEFT_QUIET});
            pair.a.send(pair.to_b, out, {.flags = WEFT_QUIET});
        }
        CHECK(pair.b.expect(WEFT_ERR_TRUNCATED).context == &part);
        poll_until([&] { return whole.has(size, size); });
        pair.shake_hands();
        CHECK(pair.a.completions.empty() && pair.b.completions.empty());
    }
}

TEST(a_burst_is_posted_in_order_up_to_its_first_bad_operation)
{
    Pair pair;
    std::array<std::uint64_t, 500> out{};
    std::array<std::uint64_t, 500> in{};
    std::iota(out.begin(), out.end(), 1);
    std::vector<SendOp> sends;
    std::vector<RecvOp> recvs;
    for (std::size_t at = 0; at < out.size(); ++at) {
        sends.emplace_back(pair.to_b, std::span(&out[at], 1));
        recvs.emplace_back(std::span(&in[at], 1));
    }
    sends[300].flags = recvs[100].flags = 1U << 30;

    const PostedBurst received = pair.b.endpoint.recv(recvs);
    CHECK(received.status == WEFT_ERR_INVALID && received.accepted == 100);
    const PostedBurst sent = pair.a.endpoint.send(sends);
    CHECK(sent.status == WEFT_ERR_INVALID && sent.accepted == 300);
    sends[300].flags = recvs[100].flags = 0;
    CHECK(pair.a.endpoint.send(std::span(sends).subspan(300)));
    CHECK(pair.b.endpoint.recv(std::span(recvs).subspan(100)));
    pair.a.expect_many(out.size());
    pair.b.expect_many(out.size());
    CHECK(in == out);
}

TEST(a_send_leaves_without_a_poll_unless_more_is_promised)
{
    Pair pair;
    pair.shake_hands();
    poll_for(std::chrono::milliseconds(20));
    pair.b.recv({});
    pair.b.recv({});
    pair.a.paused = true;
    pair.a.send(pair.to_b, {});
    pair.a.paused = !Bed::current().is_lossy();
    pair.b.expect();

    pair.a.send(pair.to_b, {}, {.flags = WEFT_MORE});
    pair.a.paused = false;
    pair.b.expect();
}

TEST(a_send_that_waits_for_a_poll_arrives_whole)
{
    Pair pair;
    pair.shake_hands();
    for (std::uint64_t id = 0; id < 8; id += 2) {
        Inbox first(1000);
        Inbox second(1000);
        pair.b.recv(first.room());
        pair.b.recv(second.room());
        pair.a.send(pair.to_b, payload(1000, id), {.flags = WEFT_INJECT | WEFT_QUIET});
        pair.a.send(pair.to_b, payload(1000, id + 1),
                    {.flags = WEFT_INJECT | WEFT_QUIET | WEFT_MORE});
        pair.b.expect_many(2);
        CHECK(first.has(1000, id) && second.has(1000, id + 1));
        pair.shake_hands();
    }
}

TEST(an_endpoint_can_send_to_itself)
{
    Node node(0);
    const Peer self = node.add(node);
    for (const std::size_t size : {0U, 100U, 20'000U, 3'000'000U}) {
        const std::vector<std::byte> out = payload(size, size);
        Inbox early(size);
        Inbox late(size);
        node.recv(early.room(), {.from = self});
        node.send(self, out);
        node.send(self, out);
        node.expect_many(2);
        node.recv(late.room());
        node.expect_many(2);
        CHECK(early.has(size, size) && late.has(size, size));
    }
    CHECK_EQ(std::string(must(node.endpoint.path(self)).driver), "self");
}

TEST(a_receive_may_be_posted_while_its_message_is_half_there)
{
    // It is larger than what a link takes at once, so the rest waits for the sender to poll.
    Pair pair({.link = ",rendezvous=2M"});
    constexpr std::size_t size = (2 << 20) - 1;
    const std::vector<std::byte> out = payload(size, 1);
    for (int polls = 0; polls < 12; ++polls) {
        Inbox in(size);
        pair.a.send(pair.to_b, out);
        poll_until([left = polls]() mutable { return left-- == 0; });
        pair.b.recv(in.room());
        pair.a.expect();
        CHECK(pair.b.expect().length == size && in.has(size, 1));
    }
}
