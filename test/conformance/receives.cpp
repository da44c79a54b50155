// SPDX-License-Identifier: BSD-3-Clause
// Multi-receive, peek, claim, discard and cancel.
#include "conformance/node.hpp"

#include <numeric>
#include <random>

using namespace weft;
using namespace weft::test;
using namespace std::chrono_literals;

namespace {

/// Has a message of each protocol wait at b, with its size as tag, data and payload.
struct Waiting : Pair {
    Waiting() : Pair(small_thresholds)
    {
        for (const std::size_t size : size_of_each_protocol)
            a.send(to_b, out.emplace_back(payload(size, size)), {.tag = size, .data = size});
        settle();
    }

    Completion peek(const RecvOptions &options)
    {
        const std::optional<Completion> found = must(b.endpoint.peek(options));
        CHECK(found);
        return found.value_or(Completion{});
    }

    std::vector<std::vector<std::byte>> out;
};

Completion expect_release(Node &node, Status status = WEFT_OK)
{
    const Completion release = node.expect(status);
    CHECK(release.is(WEFT_RELEASED) && !release.is_recv());
    return release;
}

} // namespace

TEST(a_multi_receive_stores_messages_end_to_end_and_is_released_once_after_all)
{
    for (const bool posted_first : {true, false}) {
        Pair pair(small_thresholds);
        // The large one is matched first, and ends last.
        const std::size_t sizes[] = {1 << 20, 12'000, 0, 101, 7};
        const std::size_t total = (1 << 20) + 12'108;
        Inbox in(total + 49);
        const auto post_it = [&] {
            CHECK(pair.b.endpoint.recv_multi(in.room(), 50, {.ignore = 7, .context = &in}));
        };
        if (posted_first)
            post_it();
        std::vector<std::vector<std::byte>> out;
        for (const std::size_t size : sizes) {
            const std::uint64_t tag = out.size();
            pair.a.send(pair.to_b, out.emplace_back(payload(size, tag)), {.tag = tag});
        }
        pair.a.send(pair.to_b, {}, {.tag = 7});
        if (!posted_first) {
            pair.settle();
            post_it();
        }

        for (std::size_t left = std::size(sizes); left > 0; --left) {
            const Completion done = pair.b.expect();
            const std::size_t before = std::accumulate(sizes, sizes + done.tag, std::size_t{0});
            CHECK(done.is(WEFT_MULTI) && done.is_recv() && done.context == &in &&
                  done.other() == pair.to_a);
            CHECK(done.buffer == &in.room()[before] && done.length == sizes[done.tag] &&
                  holds(done.bytes(), done.tag));
        }
        const Completion release = expect_release(pair.b);
        CHECK(release.context == &in && release.buffer == in.room().data() &&
              release.length == total);
        CHECK(in.is_blank_from(total));
        pair.b.recv({}, {.ignore = 7});
        CHECK_EQ(pair.b.expect().tag, 7U);
        pair.b.expect_idle();
    }
}

TEST(a_message_that_does_not_fit_goes_to_the_next_buffer_unless_it_is_the_first)
{
    for (const std::size_t size : size_of_each_protocol) {
        Pair pair(small_thresholds);
        Inbox first(size), second(size - 1);
        for (Inbox *in : {&first, &second})
            CHECK(pair.b.endpoint.recv_multi(in->room(), 1,
                                             {.context = in, .flags = WEFT_UNTAGGED | WEFT_QUIET}));
        const std::vector<std::byte> out = payload(size, 1);
        pair.a.send(pair.to_b, std::span(out).first(10), {.flags = WEFT_UNTAGGED});
        pair.a.send(pair.to_b, out, {.flags = WEFT_UNTAGGED});
        CHECK(expect_release(pair.b).context == &first && first.has(10, 1));
        const Completion cut = pair.b.expect(WEFT_ERR_TRUNCATED);
        CHECK(cut.is(WEFT_MULTI) && cut.lost == 1 && second.has(size - 1, 1));
        CHECK(expect_release(pair.b).context == &second);
        pair.b.expect_idle();
    }
}

TEST(a_multi_receive_keeps_each_message_within_one_segment)
{
    Pair pair;
    std::array<Inbox, 4> in = {Inbox(150), Inbox(20), Inbox(105), Inbox(300)};
    std::array<Segment, 4> parts{};
    for (std::size_t at = 0; Inbox & each : in)
        parts[at++] = {each.room().data(), each.room().size()};
    CHECK(pair.b.endpoint.recv_multi(std::span<const Segment>(parts), 10));
    // The second fits neither the rest of the first segment, nor the next. The third would fit
    // behind it, but fewer than `min_free` bytes are left there.
    const std::pair<std::size_t, std::size_t> sizes_and_places[] = {{100, 0}, {100, 2}, {5, 3}};
    for (const auto &[size, place] : sizes_and_places) {
        pair.a.send(pair.to_b, payload(size, place), {.flags = WEFT_INJECT | WEFT_QUIET});
        CHECK(pair.b.expect().buffer == parts[place].base && in[place].has(size, place));
    }
    pair.a.send(pair.to_b, payload(296, 0), {.flags = WEFT_INJECT | WEFT_QUIET});
    CHECK(expect_release(pair.b).length == 205 && in[1].is_blank_from(0));
    pair.b.recv(in[3].room());
    CHECK(pair.b.expect().length == 296 && in[3].has(296, 0));
    pair.b.expect_idle();
}

TEST(a_canceled_multi_receive_is_released_after_its_transfers)
{
    Waiting pair;
    Inbox in(2 << 20);
    pair.a.paused = true;
    CHECK(pair.b.endpoint.recv_multi(in.room(), 1, {.tag = 1 << 20, .context = &in}));
    CHECK(pair.b.endpoint.cancel(&in) && !pair.b.endpoint.cancel(&in));
    pair.a.paused = false;
    CHECK(pair.b.expect().is(WEFT_MULTI) && in.has(1 << 20, 1 << 20));
    CHECK_EQ(expect_release(pair.b, WEFT_ERR_CANCELED).length, 1U << 20);
}

TEST(a_multi_receive_that_names_a_peer_ends_with_it)
{
    Pair pair;
    pair.shake_hands();
    Inbox in(100);
    CHECK(pair.b.endpoint.recv_multi(in.room(), 1, {.from = pair.to_a}));
    (void)pair.a.close();
    CHECK_EQ(expect_release(pair.b, WEFT_ERR_PEER_GONE).other(), pair.to_a);
    pair.b.expect_idle();
}

TEST(a_peek_describes_a_message_of_any_protocol_and_leaves_it)
{
    Waiting pair;
    CHECK(!must(pair.b.endpoint.peek({.tag = 5})));
    CHECK(!must(pair.b.endpoint.peek({.flags = WEFT_UNTAGGED})));
    CHECK_EQ(pair.peek({.ignore = ~0ULL}).tag, size_of_each_protocol[0]);
    for (const std::size_t size : size_of_each_protocol) {
        const Completion found = pair.peek({.from = pair.to_a, .tag = size});
        CHECK(found.length == size && found.is(WEFT_DATA) && found.data == size &&
              found.other() == pair.to_a);
        Inbox in(size);
        pair.b.recv(in.room(), {.tag = size});
        CHECK(pair.b.expect().length == size && in.has(size, size));
    }
    pair.b.expect_idle();
}

TEST(a_peek_that_names_a_peer_fails_with_it_once_its_messages_are_taken)
{
    const NodeOptions impatient = {.engine = ",peer_timeout=300ms,connect_timeout=300ms"};
    Pair pair(impatient);
    const auto peek_until_it_fails = [&] {
        Result<std::optional<Completion>> peeked = std::optional<Completion>();
        poll_until([&] { return !(peeked = pair.b.endpoint.peek({.from = pair.to_a, .tag = 2})); });
        CHECK_CONTAINS(peeked.error().message, pair.a.text() + ": ");
        return peeked.error().status;
    };
    pair.a.send(pair.to_b, payload(100, 1), {.tag = 1, .flags = WEFT_INJECT | WEFT_QUIET});
    pair.settle();

    // Only the peeks are waiting for it.
    pair.a.paused = true;
    CHECK_EQ(peek_until_it_fails(), WEFT_ERR_PEER_GONE);
    CHECK_EQ(must(pair.b.endpoint.peek({.from = pair.to_a, .tag = 1})).value().length, 100U);
    CHECK(!must(pair.b.endpoint.peek({.tag = 2})));
    CHECK(!must(pair.b.endpoint.peek({.from = pair.to_a, .tag = 2}))); // It connects afresh.

    (void)pair.a.close();
    poll_until([&] { return peek_until_it_fails() == WEFT_ERR_UNREACHABLE; });
}

TEST(a_claimed_message_is_hidden_from_all_else_and_its_handle_serves_once)
{
    Waiting pair;
    for (const std::size_t size : size_of_each_protocol) {
        const Claimed message = pair.peek({.tag = size, .flags = WEFT_CLAIM}).claimed();
        CHECK(!must(pair.b.endpoint.peek({.tag = size})));
        Inbox in(size - 1);
        pair.b.recv({}, {.tag = size, .context = &pair});
        must_fail(pair.a.endpoint.discard(message), WEFT_ERR_INVALID);

        CHECK(pair.b.endpoint.claim(message, in.room(), {.context = &in}));
        const Completion done = pair.b.expect(WEFT_ERR_TRUNCATED);
        CHECK(done.context == &in && done.tag == size && done.lost == 1 && in.has(size - 1, size));
        CHECK_CONTAINS(pair.b.endpoint.claim(message, in.room()).error().message, "stale");
        must_fail(pair.b.endpoint.discard(message), WEFT_ERR_INVALID);
        CHECK(pair.b.endpoint.cancel(&pair));
        pair.b.expect(WEFT_ERR_CANCELED);
    }
    pair.a.expect_many(3);
    pair.b.expect_idle();
}

TEST(a_discard_frees_a_waiting_sender_and_a_close_fails_it)
{
    Waiting pair;
    pair.a.expect_many(2);
    for (const std::size_t size : size_of_each_protocol)
        must(pair.b.endpoint.discard(pair.peek({.tag = size, .flags = WEFT_CLAIM}).claimed()));
    pair.a.expect();
    CHECK(!must(pair.b.endpoint.peek({.ignore = ~0ULL})));
    pair.b.expect_idle();

    pair.a.send(pair.to_b, pair.out.back());
    pair.settle();
    pair.peek({.flags = WEFT_CLAIM});
    must(pair.b.close());
    pair.a.expect(WEFT_ERR_PEER_GONE);
}

TEST(a_message_may_be_claimed_or_discarded_while_it_is_half_there)
{
    constexpr std::size_t size = 1 << 20;
    Pair pair({.link = ",rendezvous=2M"});
    const std::vector<std::byte> out = payload(size, 1);
    Inbox in(size);
    for (const bool wanted : {false, true}) {
        pair.a.send(pair.to_b, out);
        std::optional<Completion> found;
        poll_until([&] {
            return (found = must(pair.b.endpoint.peek({.flags = WEFT_CLAIM}))).has_value();
        });
        const Claimed message = found.value_or(Completion{}).claimed();
        CHECK(wanted ? bool(pair.b.endpoint.claim(message, in.room()))
                     : bool(pair.b.endpoint.discard(message)));
        pair.a.expect();
    }
    CHECK(pair.b.expect().length == size && in.has(size, 1));
    pair.b.expect_idle();
}

TEST(a_cancel_that_races_with_the_arrival_has_one_outcome)
{
    std::mt19937_64 random(seed());
    Pair pair(small_thresholds);
    pair.shake_hands();
    std::array<int, 2> outcomes{};
    for (std::uint64_t id = 0; id < 60 || outcomes[0] == 0; ++id) {
        const std::size_t size = std::min<std::size_t>(size_of_each_protocol[id % 3], 50'000);
        const std::vector<std::byte> out = payload(size, id);
        Inbox in(size), next(size);
        pair.b.recv(in.room(), {.context = &in});
        pair.a.send(pair.to_b, out);
        poll_until(
            [left = id % 4 == 0 ? 0 : random() % (1 + id)]() mutable { return left-- == 0; });
        const bool canceled = pair.b.endpoint.cancel(&in);
        ++outcomes[canceled ? 1 : 0];
        CHECK(pair.b.expect(canceled ? WEFT_ERR_CANCELED : WEFT_OK).context == &in);
        if (canceled) {
            pair.b.recv(next.room());
            pair.b.expect();
        }
        CHECK((canceled ? next : in).has(size, id) && (canceled ? in : next).is_blank_from(0));
        pair.a.expect();
    }
    CHECK(outcomes[1] != 0);
    pair.b.expect_idle();
}

TEST(a_send_that_is_still_queued_can_be_canceled_and_the_others_keep_their_order)
{
    Pair pair(small_thresholds);
    const std::vector<std::byte> large = payload(100'000, 0);
    std::array<char, 4> contexts{};
    pair.a.send(pair.to_b, large, {.context = &contexts[0]});
    pair.settle();
    // They wait behind the fence, and that for the first.
    for (const std::uint64_t tag : {1U, 2U, 3U})
        pair.a.send(pair.to_b, payload(1000, tag),
                    {.tag = tag,
                     .context = &contexts[tag],
                     .flags = WEFT_INJECT | (tag == 1 ? WEFT_FENCE : 0)});
    CHECK(pair.a.endpoint.cancel(&contexts[2]));
    CHECK(pair.a.expect(WEFT_ERR_CANCELED).context == &contexts[2]);
    CHECK(pair.a.endpoint.cancel(&contexts[1]));
    pair.a.expect(WEFT_ERR_CANCELED);
    CHECK(pair.a.expect().context == &contexts[3]);

    for (const std::uint64_t tag : {0U, 3U}) {
        Inbox in(large.size());
        pair.b.recv(in.room(), {.ignore = 0xff});
        const Completion done = pair.b.expect();
        CHECK(done.tag == tag && in.has(done.length, tag));
    }
    pair.a.expect();
    pair.a.expect_idle();
    pair.b.expect_idle();
}

TEST(one_endpoints_receives_take_the_messages_of_others_on_its_worker)
{
    Pair pair(small_thresholds, {.link = small_thresholds.link, .shares_worker = true});
    Node &host = pair.b;
    Worker *worker = host.worker ? &*host.worker : nullptr;
    const EndpointOptions sharing = {.worker = worker, .receiver = &host.endpoint, .number = 9};
    Endpoint member = must(host.runtime.open_endpoint(sharing));
    CHECK(to_string(member.address()).ends_with("/9"));
    must_fail(host.runtime.open_endpoint(sharing), WEFT_ERR_ADDRESS_IN_USE);
    must_fail(host.runtime.open_endpoint({.receiver = &host.endpoint}), WEFT_ERR_INVALID);
    must_fail(host.runtime.open_endpoint({.worker = worker, .receiver = &member}),
              WEFT_ERR_INVALID);
    CHECK_CONTAINS(member.recv(std::span<char>()).error().message, "with a `receiver`");
    must_fail(member.peek(), WEFT_ERR_INVALID);
    must_fail(host.endpoint.close(), WEFT_ERR_BUSY);

    const Peer to_member = must(pair.a.runtime.add_peer(member.address()));
    const std::size_t room = host.endpoint.room().receives;
    const auto await_message = [&](std::uint64_t tag, std::uint32_t flags) {
        poll_until(
            [&] { return must(host.endpoint.peek({.tag = tag, .flags = flags})).has_value(); });
    };
    for (const std::size_t size : size_of_each_protocol) {
        for (const bool is_unexpected : {false, true}) {
            const std::vector<std::byte> out = payload(size, size);
            Inbox in(size);
            pair.a.send(to_member, out);
            if (is_unexpected)
                await_message(0, 0);
            host.recv(in.room(), {.context = &in});
            Completion done[1];
            poll_until([&] { return !member.poll(done).empty(); });
            CHECK(done->ok() && done->context == &in && in.has(size, size));
            pair.a.expect();
        }
    }
    CHECK_EQ(host.endpoint.room().receives, room);

    // Closing takes the member's messages out of the shared queue, and leaves the others.
    const std::vector<std::byte> large = payload(size_of_each_protocol[2], 1);
    for (const std::uint64_t tag : {1U, 2U}) {
        pair.a.send(to_member, large, {.tag = tag});
        await_message(tag, tag == 1 ? 0 : WEFT_CLAIM);
    }
    pair.a.send(pair.to_b, {}, {.tag = 3, .flags = WEFT_QUIET});
    await_message(3, 0);
    // The receiver hears of a receive that the member's own queue still held.
    host.recv({}, {.tag = 4, .context = &member});
    pair.a.send(to_member, {}, {.tag = 4, .flags = WEFT_ARRIVED});
    pair.a.expect();
    Result<> closed;
    Bed::current().wait_beside([&] { closed = member.close(); }, [&] { pair.a.poll(); });
    must(closed);
    CHECK(host.expect().context == &member);
    pair.a.expect(WEFT_ERR_PEER_GONE);
    pair.a.expect(WEFT_ERR_PEER_GONE);
    host.recv({}, {.ignore = ~0ULL});
    CHECK_EQ(host.expect().tag, 3U);
    host.expect_idle();
}

TEST(closing_quietly_does_not_count_a_multi_receive)
{
    Node node(0, {.counts = true});
    weft_endpoint_options options{};
    options.size = sizeof options;
    options.worker = node.worker.value().handle();
    options.counters.recv = node.counters[1].handle();
    weft_endpoint *endpoint = nullptr;
    CHECK_EQ(weft_endpoint_open(node.runtime.handle(), &options, &endpoint), WEFT_OK);
    std::array<std::byte, 100> room;
    const RecvOp op{std::span(room)};
    CHECK_EQ(weft_recv_multi(endpoint, &op, 1), WEFT_QUEUED);
    CHECK_EQ(weft_endpoint_close_quietly(endpoint, WEFT_RECV), WEFT_OK);
    CHECK_EQ(node.counters[1].poll().failed, 0U);
}

TEST(a_shared_multi_receive_is_released_if_a_queue_closes_with_its_messages)
{
    Node sender(0);
    Node host(1, {.shares_worker = true});
    Inbox in(300);
    CHECK(host.endpoint.recv_multi(in.room(), 1, {.context = &in}));
    {
        CompletionQueue queue = must(host.worker.value().open_queue());
        const Endpoint member = must(host.runtime.open_endpoint(
            {.worker = &host.worker.value(), .recv_queue = &queue, .receiver = &host.endpoint}));
        sender.send(must(sender.runtime.add_peer(member.address())), {}, {.flags = WEFT_ARRIVED});
        sender.expect();
        CHECK(host.endpoint.cancel(&in));
    }
    CHECK(host.expect(WEFT_ERR_CANCELED).is(WEFT_RELEASED));
}

TEST(a_shared_multi_receive_is_released_after_its_messages_in_every_queue)
{
    Node sender(0);
    Node host(1, {.shares_worker = true});
    const EndpointOptions sharing = {.worker = &host.worker.value(), .receiver = &host.endpoint};
    std::array members = {must(host.runtime.open_endpoint(sharing)),
                          must(host.runtime.open_endpoint(sharing))};
    for (const bool is_cancelled : {false, true}) {
        Inbox in(is_cancelled ? 300 : 200);
        CHECK(host.endpoint.recv_multi(in.room(), 1, {.context = &in}));
        for (std::uint64_t id = 0; id < members.size(); ++id) {
            const std::vector<std::byte> out = payload(100, id);
            sender.send(must(sender.runtime.add_peer(members[id].address())), out,
                        {.flags = WEFT_ARRIVED});
            sender.expect();
        }
        CHECK(!is_cancelled || host.endpoint.cancel(&in));

        Completion room[4];
        CHECK(members[1].poll(room).size() == 1 && room[0].is(WEFT_MULTI) &&
              holds(room[0].bytes(), 1));
        host.poll();
        CHECK(members[1].poll(room).empty() && host.completions.empty());
        CHECK(members[0].poll(room).size() == 2 && room[0].is(WEFT_MULTI) &&
              holds(room[0].bytes(), 0));
        CHECK(room[1].is(WEFT_RELEASED) && room[1].context == &in && room[1].length == 200);
        CHECK_EQ(room[1].status, is_cancelled ? WEFT_ERR_CANCELED : WEFT_OK);
    }
    host.expect_idle();
}
