// SPDX-License-Identifier: BSD-3-Clause
// Connecting, closing, and peers that come and go, within one process.
#include "conformance/node.hpp"

#include <optional>

using namespace weft;
using namespace weft::test;
using namespace std::chrono_literals;

namespace {

/// The port of a node that has closed.
std::string free_port(int host) { return Node(host).port(); }

Peer add_port(Node &node, int host, const std::string &port)
{
    return must(node.runtime.add_peer(Bed::current().ip(host) + ":" + port));
}

} // namespace

TEST(operations_on_an_address_where_nothing_listens_fail_and_name_it)
{
    const std::string port = free_port(1);
    Node node(0, {.engine = ",connect_timeout=100ms"});
    const Peer nobody = add_port(node, 1, port);
    node.send(nobody, {}, {.flags = WEFT_INJECT | WEFT_QUIET});
    node.recv({}, {.from = nobody});
    for (int left = 2; left > 0; --left) {
        const Completion failed = node.expect(WEFT_ERR_UNREACHABLE);
        CHECK_EQ(failed.other(), nobody);
        CHECK_CONTAINS(node.runtime.explain(failed), ":" + port);
    }
}

TEST(the_receiver_may_start_after_the_first_send)
{
    const std::string port = free_port(1);
    Node sender(0);
    const std::vector<std::byte> out = payload(100, 1);
    sender.send(add_port(sender, 1, port), out);
    poll_for(300ms);
    CHECK(sender.completions.empty());

    Node receiver(1, {.port = port});
    Inbox in(100);
    receiver.recv(in.room());
    receiver.expect();
    sender.expect();
    CHECK(in.has(100, 1));
}

TEST(both_sides_may_send_first)
{
    for (int head_start = 0; head_start < 20; ++head_start) {
        Pair pair;
        constexpr std::uint64_t count = 5;
        for (std::uint64_t tag = 0; tag < count; ++tag) {
            pair.a.send(pair.to_b, {}, {.tag = tag, .flags = WEFT_QUIET});
            poll_until([left = tag == 0 ? head_start : 0]() mutable { return left-- == 0; });
            pair.b.send(pair.to_a, {}, {.tag = tag, .flags = WEFT_QUIET});
        }
        for (Node *node : {&pair.a, &pair.b}) {
            for (std::uint64_t tag = 0; tag < count; ++tag) {
                node->recv({}, {.ignore = 0xff});
                CHECK_EQ(node->expect().tag, tag);
            }
            node->recv({}, {.ignore = 0xff});
        }
        pair.shake_hands();
        CHECK(pair.a.completions.empty() && pair.b.completions.empty());
    }
}

TEST(what_a_closed_peer_sent_is_received_and_the_rest_fails)
{
    Pair pair({.engine = ",linger=200ms", .link = small_thresholds.link});
    const std::vector<std::byte> small = payload(100, 1);
    const std::vector<std::byte> large = payload(100'000, 2);
    pair.shake_hands();
    pair.b.recv({}, {.from = pair.to_a, .tag = 3});
    pair.b.send(pair.to_a, large);
    pair.a.send(pair.to_b, small, {.tag = 1});
    pair.a.send(pair.to_b, large, {.tag = 2});
    CHECK_CONTAINS(must_fail(pair.a.close(), WEFT_ERR_UNDELIVERED), pair.b.text());

    for (int left = 2; left > 0; --left)
        CHECK_CONTAINS(pair.b.runtime.explain(pair.b.expect(WEFT_ERR_PEER_GONE)), pair.a.text());
    Inbox in(large.size());
    pair.b.recv(in.room(), {.from = pair.to_a, .tag = 1});
    CHECK(pair.b.expect().length == small.size() && in.has(small.size(), 1));
    // The large one was announced, and is not passed over in silence.
    pair.b.recv(in.room(), {.tag = 2});
    CHECK_EQ(pair.b.expect(WEFT_ERR_PEER_GONE).other(), pair.to_a);
}

TEST(close_waits_for_accepted_sends)
{
    Pair pair({.engine = ",linger=30s", .link = small_thresholds.link});
    std::vector<std::vector<std::byte>> out;
    std::deque<Inbox> in;
    for (const std::size_t size : size_of_each_protocol) {
        pair.b.recv(in.emplace_back(size).room());
        pair.a.send(pair.to_b, out.emplace_back(payload(size, size)));
    }
    must(pair.a.close());
    pair.b.expect_many(in.size());
    for (Inbox &inbox : in)
        CHECK(inbox.has(inbox.room().size(), inbox.room().size()));
    must(pair.b.close());
}

TEST(a_restarted_peer_is_reachable_and_gets_nothing_of_its_last_run)
{
    Node sender(0, small_thresholds);
    std::optional<Node> receiver(std::in_place, 1);
    const std::string port = receiver->port();
    const Peer peer = sender.add(*receiver);
    const std::vector<std::byte> large = payload(100'000, 1);
    for (std::uint64_t run = 0; run < 3; ++run) {
        sender.send(peer, {}, {.tag = run, .flags = WEFT_QUIET});
        receiver->recv({}, {.ignore = 0xff});
        CHECK_EQ(receiver->expect().tag, run);

        sender.send(peer, {}, {.tag = 0xff, .flags = WEFT_QUIET});
        sender.send(peer, large, {.tag = 0xff});
        sender.recv({}, {.from = peer});
        sender.paused = true;
        receiver.emplace(1, NodeOptions{.port = port});
        sender.paused = false;
        sender.expect(WEFT_ERR_PEER_GONE);
        sender.expect(WEFT_ERR_PEER_GONE);
    }
}

TEST(job_keys_must_be_equal)
{
    Pair({.job_key = "same"}).shake_hands();
    for (const auto &[ours, theirs] : {std::pair{"one", "other"}, {"one", ""}, {"", "other"}}) {
        Node sender(0, {.job_key = ours});
        Node receiver(1, {.job_key = theirs});
        receiver.recv({});
        sender.send(sender.add(receiver), {});
        CHECK_CONTAINS(sender.runtime.explain(sender.expect(WEFT_ERR_REJECTED)), "key");
        CHECK(receiver.completions.empty());
    }
}

TEST(endpoints_share_a_worker_and_queues)
{
    Node other(1);
    Runtime runtime = Bed::current().attach(0, ",linger=5ms", "");
    Worker worker = must(runtime.open_worker({.listen = Bed::current().ip(0) + ":0"}));
    CompletionQueue sends = must(worker.open_queue());
    CompletionQueue recvs = must(worker.open_queue());
    const EndpointOptions shared = {.worker = &worker, .send_queue = &sends, .recv_queue = &recvs};
    Endpoint first = must(runtime.open_endpoint(shared));
    Endpoint second = must(runtime.open_endpoint(shared));
    CHECK_EQ(to_string(second.address()), to_string(first.address()) + "/1");
    const auto next = [](CompletionQueue &queue) {
        Completion done{};
        poll_until([&] { return !queue.poll({&done, 1}).empty(); });
        return done;
    };

    CHECK(first.recv(std::span<std::byte>(), {.context = &first}));
    CHECK(second.recv(std::span<std::byte>(), {.context = &second}));
    other.send(must(other.runtime.add_peer(to_string(second.address()))), {});
    CHECK(next(recvs).context == &second);

    CHECK(second.send(must(runtime.add_peer(first.address())), std::span<std::byte>()));
    CHECK(next(sends).is_send());
    const Completion between = next(recvs);
    CHECK(between.context == &first && between.other() == must(runtime.add_peer(second.address())));

    CHECK(first.recv(std::span<std::byte>(), {.tag = 8, .context = &first}));
    (void)first.close();
    const Completion canceled = next(recvs);
    CHECK(canceled.status == WEFT_ERR_CANCELED && canceled.context == &first && canceled.tag == 8);
}
