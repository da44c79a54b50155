// SPDX-License-Identifier: BSD-3-Clause
// Datagram endpoints.
#include "conformance/node.hpp"
#include "conformance/sleep.hpp"
#include "support/output.hpp"

#include <weft/collective.hpp>
#include <weft/connection.hpp>

using namespace weft;
using namespace weft::test;
using namespace std::chrono_literals;

namespace {

const NodeOptions for_datagrams = {.endpoint = {.flags = WEFT_DATAGRAM}};

/// Sends until `to` has a completion: any datagram may be lost.
Completion send_until_heard(Node &from, Node &to, const std::function<void()> &send)
{
    for (int tries = 0; to.completions.empty(); ++tries) {
        CHECK(tries < 1000);
        send();
        const auto patience = Bed::current().now() + 50ms;
        poll_until([&] { return !to.completions.empty() || Bed::current().now() > patience; });
    }
    from.completions.clear();
    return to.next();
}

} // namespace

TEST(datagrams_carry_their_bytes_tag_data_and_sender)
{
    Node a(0, for_datagrams);
    Node b(1, for_datagrams);
    const Peer to_b = a.add(b);
    Peer sender = Peer::any;
    for (const std::size_t size : {0U, 1U, 100U, unsigned{WEFT_MAX_DATAGRAM}}) {
        Inbox inbox(WEFT_MAX_DATAGRAM);
        auto message = payload(size, size);
        const Segment parts[] = {{message.data(), size / 2},
                                 {message.data() + size / 2, size - size / 2}};
        b.recv(inbox.room(), {.tag = size});
        const Completion done = send_until_heard(a, b, [&] {
            post([&] { return a.endpoint.send(to_b, std::span(parts), {.tag = size, .data = 9}); });
            CHECK_EQ(a.expect().length, size);
        });
        CHECK(done.ok() && done.flags == (WEFT_RECV | WEFT_DATA) && done.data == 9);
        CHECK(done.length == size && inbox.has(size, size));
        sender = done.other();
    }

    // An answer reaches a sender that was never added, and so does one to oneself.
    for (const auto &[from, to] : {std::pair{&b, sender}, std::pair{&a, a.add(a)}}) {
        Inbox small(10);
        a.recv(small.room(), {.flags = WEFT_UNTAGGED});
        const Completion done = send_until_heard(b, a, [&, from = from, to = to] {
            from->send(to, payload(30, 5), {.flags = WEFT_UNTAGGED | WEFT_QUIET});
        });
        CHECK(done.status == WEFT_ERR_TRUNCATED && done.lost == 20 && small.has(10, 5));
    }
}

TEST(only_a_few_datagrams_wait_and_none_is_held_back)
{
    Pair pair(for_datagrams);
    const auto message = payload(1000, 6);
    const auto send = [&](std::uint64_t tag) {
        return pair.a.endpoint.send(pair.to_b, std::span(message),
                                    {.tag = tag, .flags = WEFT_QUIET});
    };
    pair.b.recv({}, {.tag = 1});
    send_until_heard(pair.a, pair.b, [&] { CHECK(send(1)); });

    // Far more than any credit or window, to a receiver that has nothing posted.
    for (int sent = 0; sent < 3000; ++sent)
        post([&] { return send(2); });
    pair.a.expect_idle();
    pair.b.recv({}, {.tag = 3});
    send_until_heard(pair.a, pair.b, [&] { CHECK(send(3)); });
    poll_for(60ms);
    std::size_t waited = 0;
    for (Inbox inbox(1000);; ++waited) {
        pair.b.recv(inbox.room(), {.tag = 2});
        if (pair.b.endpoint.cancel(nullptr))
            break;
        CHECK(pair.b.next().ok() && inbox.has(1000, 6));
    }
    CHECK(waited > 0 && waited <= 256);

    // No one waits for a receiver that has gone.
    must(pair.b.close());
    for (int sent = 0; sent < 10; ++sent) {
        CHECK_EQ(send(4).status, WEFT_OK);
        poll_for(1ms);
    }
    CHECK(pair.a.completions.empty());
    must(pair.a.close());
}

TEST(a_datagram_wakes_a_sleeper)
{
    Pair pair(for_datagrams);
    pair.b.recv({});
    pair.a.paused = true;
    sleep_beside(pair.b, 1, [&] {
        static_cast<void>(
            pair.a.endpoint.send(pair.to_b, std::span<char>(), {.flags = WEFT_QUIET}));
        pair.a.endpoint.poll({});
    });
    CHECK(pair.b.next().ok());
}

TEST(datagrams_pass_only_between_equal_job_keys)
{
    const auto with_key = [](const char *key) {
        return NodeOptions{.job_key = key, .endpoint = for_datagrams.endpoint};
    };
    for (const auto &[ours, theirs] : {std::pair{"one", "two"}, {"", "two"}, {"one", ""}}) {
        Pair pair(with_key(ours), with_key(theirs));
        pair.b.recv({});
        const std::string log = output_of([&] {
            for (int sent = 0; sent < 10; ++sent) {
                pair.a.send(pair.to_b, {}, {.flags = WEFT_QUIET});
                poll_for(2ms);
            }
        });
        CHECK(pair.b.completions.empty());
        if (Bed::current().name() == "udp")
            CHECK_CONTAINS(log, "its job key differs");
    }
    Pair pair(with_key("one"));
    pair.b.recv({});
    CHECK(send_until_heard(pair.a, pair.b, [&] { pair.a.send(pair.to_b, {}); }).ok());
}

TEST(a_datagram_endpoint_refuses_what_needs_a_connection)
{
    Pair pair(for_datagrams);
    Endpoint &endpoint = pair.a.endpoint;
    auto bytes = payload(WEFT_MAX_DATAGRAM + 1, 0);
    const std::span few = std::span(bytes).first(8);
    pair.a.send(pair.to_b, few);
    CHECK_CONTAINS(endpoint.send(pair.to_b, std::span(bytes)).error().message,
                   "1400 bytes at most");
    CHECK_CONTAINS(endpoint.send(pair.to_b, few, {.flags = WEFT_ARRIVED}).error().message, "flags");
    CHECK_CONTAINS(endpoint.send(Peer{777}, few).error().message, "peer handle");
    CHECK_CONTAINS(endpoint.recv(few, {.from = pair.to_b}).error().message, "from any peer");
    const Posted multi = endpoint.recv_multi(few, 1, {.from = pair.to_b});
    CHECK_EQ(multi.status, WEFT_ERR_INVALID);
    CHECK_CONTAINS(multi.error().message, "from any peer");
    CHECK_CONTAINS(endpoint.write({pair.to_b, Key{1}}, few).error().message, "only sends");
    CHECK_CONTAINS(must_fail(listen(endpoint), WEFT_ERR_INVALID), "a datagram endpoint");
    const Peer self = pair.a.add(pair.a);
    CHECK_CONTAINS(must_fail(Group::open(endpoint, {&self, 1}), WEFT_ERR_INVALID), "reliable");
    must(pair.a.runtime.remove_peer(pair.to_b));
    CHECK_CONTAINS(endpoint.send(pair.to_b, few).error().message, "was removed");
}
