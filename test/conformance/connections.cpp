// SPDX-License-Identifier: BSD-3-Clause
// Connected endpoints.
#include "conformance/processes.hpp"
#include "conformance/sleep.hpp"

#include <weft/connection.hpp>

using namespace weft;
using namespace weft::test;
using namespace std::chrono_literals;

namespace {

Completion next_of(Endpoint &endpoint)
{
    Completion done;
    poll_until([&] { return !endpoint.poll({&done, 1}).empty(); });
    return done;
}

Completion check_event(const Node &node, const Completion &done, weft_event event,
                       Status status = WEFT_OK,
                       std::source_location where = std::source_location::current())
{
    require(is_event(done, event) && done.status == status, node.runtime.explain(done), where);
    return done;
}

/// The leaver's worker goes on, and repeats the news if that is lost.
void close_until_noticed(Node &leaver, Endpoint &other, Peer to_leaver)
{
    static_cast<void>(leaver.close());
    CompletionQueue ignored = must(leaver.worker.value().open_queue());
    poll_until([&] {
        ignored.poll({});
        return !other.path(to_leaver);
    });
}

/// A client, and a server that listens and has a second endpoint to accept with.
struct Call {
    explicit Call(const std::string &engine = "")
        : pair({.engine = engine, .link = small_thresholds.link, .shares_worker = true})
    {
    }

    Request request(std::span<const std::byte> data = {})
    {
        must(connect(client.endpoint, pair.to_b, {.data = data}));
        must(listen(server.endpoint));
        const Completion event = check_event(server, server.next(), WEFT_REQUESTED);
        CHECK(event.other() == pair.to_a && std::ranges::equal(event.bytes(), data));
        return request_of(event);
    }

    void establish()
    {
        must(accept(server.endpoint, request(), accepted));
        to_server = check_event(client, client.next(), WEFT_CONNECTED).other();
        to_client = check_event(server, next_of(accepted), WEFT_CONNECTED).other();
    }

    Pair pair;
    Node &client = pair.a;
    Node &server = pair.b;
    Endpoint accepted =
        must(server.runtime.open_endpoint({.worker = &server.worker.value(), .context = this}));
    Peer to_server{};
    Peer to_client{};
};

} // namespace

TEST(a_connection_carries_private_data_and_then_messages_both_ways)
{
    Call call;
    const Request request = call.request(payload(WEFT_MAX_PRIVATE, 1));
    Inbox early(100);
    CHECK(call.accepted.recv(early.room()));
    must(accept(call.server.endpoint, request, call.accepted,
                {.data = payload(WEFT_MAX_PRIVATE, 2)}));
    const Completion connected = check_event(call.client, call.client.next(), WEFT_CONNECTED);
    CHECK(connected.length == WEFT_MAX_PRIVATE && holds(connected.bytes(), 2));
    CHECK_EQ(to_string(must(call.client.runtime.address_of(connected.other()))),
             to_string(call.accepted.address()));

    // The event comes before the first message, however soon that follows.
    call.client.send(connected.other(), payload(100, 3), {.flags = WEFT_INJECT | WEFT_QUIET});
    const Completion followed = check_event(call.server, next_of(call.accepted), WEFT_CONNECTED);
    CHECK(followed.context == &call && followed.other() == call.pair.to_a);
    CHECK(next_of(call.accepted).ok() && early.has(100, 3));

    for (const std::size_t size : size_of_each_protocol) {
        Inbox inbox(size);
        const auto message = payload(size, size);
        call.client.recv(inbox.room());
        CHECK(call.accepted.send(followed.other(), std::span(message)));
        CHECK(call.client.expect().other() == connected.other() && inbox.has(size, size));
        CHECK(next_of(call.accepted).ok());
    }
    // Neither talks to anyone else, and the listener has lost nothing by the client's leaving it.
    CHECK_CONTAINS(call.client.endpoint.send(call.pair.to_b, std::span("x")).error().message,
                   "alone");
    must(call.server.close());
}

TEST(either_side_may_send_straight_after_its_event)
{
    for (const std::size_t size : size_of_each_protocol) {
        Call call;
        call.client.paused = call.server.paused = true;
        must(connect(call.client.endpoint, call.pair.to_b));
        must(listen(call.server.endpoint));
        const std::vector<std::byte> message = payload(size, size);
        std::array inboxes = {Inbox(size), Inbox(size)};
        std::size_t ended = 0;
        // No poll of its worker lies between an event and the posts that follow it.
        const auto serve = [&](Endpoint &endpoint, Inbox &inbox) {
            Completion done;
            if (endpoint.poll({&done, 1}).empty())
                return;
            CHECK(done.ok());
            if (is_event(done, WEFT_REQUESTED)) {
                must(accept(endpoint, request_of(done), call.accepted));
            } else if (is_event(done, WEFT_CONNECTED)) {
                CHECK(endpoint.send(done.other(), std::span(message)));
                CHECK(endpoint.recv(inbox.room(), {.from = done.other()}));
            } else {
                ++ended;
            }
        };
        poll_until([&] {
            serve(call.client.endpoint, inboxes[0]);
            serve(call.server.endpoint, inboxes[1]);
            serve(call.accepted, inboxes[1]);
            return ended == 4;
        });
        CHECK(inboxes[0].has(size, size) && inboxes[1].has(size, size));
    }
}

TEST(a_rejected_request_brings_its_private_data_back)
{
    Call call;
    const Request request = call.request();
    call.client.recv({});
    must(reject(call.server.endpoint, request, payload(40, 4)));
    const Completion event =
        check_event(call.client, call.client.next(), WEFT_CONNECTED, WEFT_ERR_REJECTED);
    CHECK(event.length == 40 && holds(event.bytes(), 4));
    CHECK_CONTAINS(call.client.runtime.explain(event), call.server.text() + ": it rejected");
    call.client.expect(WEFT_ERR_REJECTED);
    CHECK_CONTAINS(must_fail(reject(call.server.endpoint, request), WEFT_ERR_INVALID), "stale");
}

TEST(shutting_down_delivers_what_was_sent_and_tells_both_sides)
{
    Call call;
    call.establish();
    constexpr std::size_t count = 200;
    for (std::uint64_t id = 0; id < count; ++id)
        call.client.send(call.to_server, payload(100, id), {.flags = WEFT_INJECT | WEFT_QUIET});
    CHECK(call.accepted.recv(std::span<char>(), {.tag = 1}));
    must(shutdown(call.client.endpoint));
    CHECK_EQ(call.client.endpoint.send(call.to_server, std::span("x")).status, WEFT_ERR_PEER_GONE);
    check_event(call.client, call.client.next(), WEFT_SHUT_DOWN);
    check_event(call.server, next_of(call.accepted), WEFT_SHUT_DOWN);
    CHECK_EQ(next_of(call.accepted).status, WEFT_ERR_CANCELED);

    for (std::uint64_t id = 0; id < count; ++id) {
        Inbox inbox(100);
        CHECK(call.accepted.recv(inbox.room()));
        CHECK(next_of(call.accepted).ok() && inbox.has(100, id));
    }
    CHECK_EQ(call.accepted.recv(std::span<char>()).status, WEFT_ERR_PEER_GONE);
    CHECK_EQ(call.accepted.recv_multi(std::span<char>(), 1).status, WEFT_ERR_PEER_GONE);
    CHECK_EQ(call.accepted.send(call.to_client, std::span("x")).status, WEFT_ERR_PEER_GONE);
    must(shutdown(call.accepted));
    must(call.client.close());
    call.server.expect_idle(2); // The listener's receive, and its next event.
}

TEST(both_sides_may_shut_down_at_once)
{
    Call call;
    call.establish();
    must(shutdown(call.client.endpoint));
    must(shutdown(call.accepted));
    check_event(call.client, call.client.next(), WEFT_SHUT_DOWN);
    check_event(call.server, next_of(call.accepted), WEFT_SHUT_DOWN);
}

TEST(a_clean_shutdown_leaves_nothing_undelivered_whatever_the_link_says_last)
{
    for (int round = 0; round < 20; ++round) {
        Call call;
        call.establish();
        call.client.send(call.to_server, payload(100, 1), {.flags = WEFT_INJECT | WEFT_QUIET});
        must(shutdown(call.client.endpoint));
        check_event(call.client, call.client.next(), WEFT_SHUT_DOWN);
        CHECK(call.client.close());
    }
}

TEST(each_send_that_crosses_a_shutdown_is_refused_or_delivered)
{
    Call call;
    call.establish();
    must(shutdown(call.client.endpoint));
    std::uint64_t sent = 0;
    poll_until([&] {
        const Posted posted = call.accepted.send(call.to_client, std::span(&sent, 1),
                                                 {.flags = WEFT_INJECT | WEFT_QUIET});
        sent += posted ? 1 : 0;
        return posted.status == WEFT_ERR_PEER_GONE || sent == 20;
    });
    check_event(call.client, call.client.next(), WEFT_SHUT_DOWN);
    CHECK(sent > 0);
    for (std::uint64_t id = 0, heard = 0; id < sent; ++id) {
        call.client.recv(std::as_writable_bytes(std::span(&heard, 1)));
        CHECK(call.client.expect().ok() && heard == id);
    }
}

TEST(no_queued_send_succeeds_once_a_shutdown_is_heard)
{
    constexpr std::size_t count = 3000;
    Call call;
    call.establish();
    const std::vector<std::byte> out = payload(200, 1);
    for (std::size_t sent = 0; sent < count; ++sent)
        CHECK(call.accepted.send(call.to_client, std::span(out)));
    must(shutdown(call.client.endpoint));
    std::size_t succeeded = 0;
    for (std::size_t ended = 0; ended <= count; ++ended) {
        const Completion done = next_of(call.accepted);
        succeeded += done.is(WEFT_SEND) && done.ok() ? 1U : 0U;
    }
    check_event(call.client, call.client.next(), WEFT_SHUT_DOWN);
    for (; succeeded > 0; --succeeded) {
        Inbox in(out.size());
        call.client.recv(in.room());
        CHECK(call.client.expect().ok() && in.has(out.size(), 1));
    }
}

TEST(a_shutdown_does_not_wait_behind_a_fence)
{
    Call call;
    call.establish();
    const std::vector<std::byte> unwanted = payload(100'000, 1);
    call.client.send(call.to_server, unwanted);
    call.client.send(call.to_server, {}, {.flags = WEFT_FENCE});
    must(shutdown(call.client.endpoint));
    call.client.expect(WEFT_ERR_CANCELED);
    check_event(call.server, next_of(call.accepted), WEFT_SHUT_DOWN);
    check_event(call.client, call.client.next(), WEFT_SHUT_DOWN);
    CHECK_EQ(call.client.expect(WEFT_ERR_CANCELED).flags, WEFT_SEND);
}

TEST(a_shutdown_does_not_wait_for_room_behind_a_fence)
{
    Call call;
    call.establish();
    const std::vector<std::byte> unwanted = payload(100'000, 1);
    call.client.send(call.to_server, unwanted);
    Posted posted;
    do
        posted = call.client.endpoint.send(call.to_server, std::span("x"), {.flags = WEFT_FENCE});
    while (posted);
    CHECK(posted.again());
    must(shutdown(call.client.endpoint));
    check_event(call.server, next_of(call.accepted), WEFT_SHUT_DOWN);
}

TEST(a_cancel_without_a_context_spares_the_handshake)
{
    Call call;
    must(accept(call.server.endpoint, call.request(), call.accepted));
    check_event(call.client, call.client.next(), WEFT_CONNECTED);
    CHECK(!call.client.endpoint.cancel(nullptr));
    check_event(call.server, next_of(call.accepted), WEFT_CONNECTED);
}

TEST(only_a_shared_receive_makes_a_connected_peers_silence_count)
{
    Call call(",peer_timeout=1s");
    Endpoint member = must(call.server.runtime.open_endpoint(
        {.worker = &call.server.worker.value(), .receiver = &call.server.endpoint}));
    must(accept(call.server.endpoint, call.request(), member));
    check_event(call.client, call.client.next(), WEFT_CONNECTED);
    check_event(call.server, next_of(member), WEFT_CONNECTED);
    poll_for(100ms); // For the last acknowledgements.
    call.client.paused = true;
    poll_for(1500ms);
    Completion early;
    CHECK(member.poll({&early, 1}).empty());
    call.server.recv({});
    check_event(call.server, next_of(member), WEFT_SHUT_DOWN, WEFT_ERR_PEER_GONE);
}

TEST(a_peer_that_closes_ends_the_connection_with_an_error)
{
    Call call;
    call.establish();
    CHECK(call.accepted.recv(std::span<char>()));
    close_until_noticed(call.client, call.accepted, call.to_client);
    check_event(call.server, next_of(call.accepted), WEFT_SHUT_DOWN, WEFT_ERR_PEER_GONE);
    CHECK_EQ(next_of(call.accepted).status, WEFT_ERR_PEER_GONE);
}

TEST(connecting_fails_where_nothing_listens)
{
    Call call(",connect_timeout=200ms");
    call.pair.shake_hands();
    must(connect(call.client.endpoint, call.pair.to_b));
    const Completion event =
        check_event(call.client, call.client.next(), WEFT_CONNECTED, WEFT_ERR_UNREACHABLE);
    CHECK_CONTAINS(call.client.runtime.explain(event), "call weft_listen there");
}

TEST(either_side_may_leave_during_the_handshake)
{
    {
        Call call;
        call.request();
        close_until_noticed(call.server, call.client.endpoint, call.pair.to_b);
        check_event(call.client, call.client.next(), WEFT_CONNECTED, WEFT_ERR_PEER_GONE);
    }
    {
        Call call;
        const Request request = call.request();
        close_until_noticed(call.client, call.server.endpoint, call.pair.to_a);
        CHECK_CONTAINS(
            must_fail(accept(call.server.endpoint, request, call.accepted), WEFT_ERR_PEER_GONE),
            "has left");
    }
    Call call(",connect_timeout=1s");
    const Request request = call.request();
    call.client.paused = true;
    must(accept(call.server.endpoint, request, call.accepted));
    check_event(call.server, next_of(call.accepted), WEFT_CONNECTED, WEFT_ERR_UNREACHABLE);
}

TEST(a_listener_serves_many_clients_on_a_queue_of_its_choice)
{
    constexpr std::size_t count = 12;
    Pair pair({.shares_worker = true});
    CompletionQueue events = must(pair.b.worker.value().open_queue());
    Endpoint listener = must(pair.b.runtime.open_endpoint({.worker = &pair.b.worker.value()}));
    must(listen(listener, &events));
    std::deque<Endpoint> clients;
    std::deque<Endpoint> servers;
    for (std::uint64_t id = 0; id < count; ++id) {
        clients.push_back(must(pair.a.runtime.open_endpoint({.worker = &pair.a.worker.value()})));
        servers.push_back(must(pair.b.runtime.open_endpoint({.worker = &pair.b.worker.value()})));
        must(connect(clients.back(), must(pair.a.runtime.add_peer(listener.address())),
                     {.data = std::as_bytes(std::span(&id, 1))}));
    }
    for (std::size_t connected = 0; connected < count;) {
        Completion event;
        poll_until([&] { return !events.poll({&event, 1}).empty(); });
        CHECK(event.ok());
        if (std::uint64_t id = 0; is_event(event, WEFT_REQUESTED)) {
            std::memcpy(&id, event.buffer, sizeof id);
            must(accept(listener, request_of(event), servers.at(id), {.events = &events}));
        } else {
            ++connected;
        }
    }
    for (std::size_t id = 0; id < count; ++id) {
        const Peer server = check_event(pair.a, next_of(clients[id]), WEFT_CONNECTED).other();
        CHECK_EQ(to_string(must(pair.a.runtime.address_of(server))),
                 to_string(servers[id].address()));
    }
}

TEST(connected_endpoints_refuse_bad_input)
{
    Call call;
    const auto invalid = [](const Result<> &result) { return must_fail(result, WEFT_ERR_INVALID); };
    Endpoint &client = call.client.endpoint;
    CHECK_CONTAINS(
        must_fail(connect(client, call.pair.to_b, {.data = payload(257, 0)}), WEFT_ERR_LIMIT),
        "256 bytes at most");
    CHECK_CONTAINS(invalid(connect(client, Peer{777})), "peer handle");
    CHECK_CONTAINS(invalid(shutdown(client)), "no connection");
    CHECK_CONTAINS(invalid(reject(client, Request{1})), "does not listen");
    const Request request = call.request();
    CHECK_CONTAINS(invalid(shutdown(client)), "not connected yet");
    CHECK_CONTAINS(invalid(connect(client, call.pair.to_b)), "open another");
    CHECK_CONTAINS(invalid(listen(client)), "open another");
    CHECK_CONTAINS(invalid(accept(call.server.endpoint, request, call.server.endpoint)),
                   "a listener");
    CHECK_CONTAINS(invalid(accept(call.server.endpoint, Request{99}, call.accepted)), "stale");
    must(accept(call.server.endpoint, request, call.accepted));
    check_event(call.client, call.client.next(), WEFT_CONNECTED);
}

ROLE(connect_and_wait)
{
    Node node(1);
    must(connect(node.endpoint, meet_parent(node)));
    check_event(node, node.next(), WEFT_CONNECTED);
    sleep_for_next(node);
}

TEST(a_killed_peer_ends_a_connection_that_another_worker_accepted)
{
    need_processes();
    Node listener(0);
    Node server(0, {.engine = ",peer_timeout=2s"});
    Process client("connect_and_wait");
    must(listen(listener.endpoint));
    meet(listener, client);
    const Request request = request_of(check_event(listener, listener.next(), WEFT_REQUESTED));
    must(accept(listener.endpoint, request, server.endpoint));
    check_event(server, server.next(), WEFT_CONNECTED);
    server.recv({});
    client.kill();
    check_event(server, server.next(), WEFT_SHUT_DOWN, WEFT_ERR_PEER_GONE);
    server.expect(WEFT_ERR_PEER_GONE);
}
