// SPDX-License-Identifier: BSD-3-Clause
// Remote calls.
#include "conformance/processes.hpp"
#include "support/insides.hpp"

#include <weft/rpc.hpp>
#include <weft/telemetry.hpp>

#include <random>
#include <thread>

using namespace weft;
using namespace weft::test;
using namespace std::chrono_literals;

namespace {

constexpr std::uint32_t echo = 7;

/// `a` calls, and `b` serves.
struct Service : Pair {
    explicit Service(const NodeOptions &options = {}) : Pair(options)
    {
        must(serve(b.endpoint, echo, this));
    }

    void call(std::span<const std::byte> request, std::span<std::byte> room,
              const CallOptions &options = {.method = echo})
    {
        post([&] { return weft::call(a.endpoint, to_b, request, room, options); });
    }

    Completion request()
    {
        const Completion done = b.expect();
        CHECK(done.flags == WEFT_REQUEST && done.tag == echo && done.context == this);
        return done;
    }

    /// Makes a whole call, so that the next ones leave at once.
    void warm_up()
    {
        call({}, {});
        CHECK(reply(b.endpoint, request(), std::span<char>()));
        a.expect();
    }

    void expect_idle()
    {
        a.expect_idle();
        b.expect_idle();
    }
};

std::uint64_t waiting_as(Node &node, std::string_view what)
{
    std::uint64_t count = 0;
    for (const Row &row : must(Report::of(node.endpoint, WEFT_TOPIC_WAITS)))
        count += row.text("what") == what ? row.value("count") : 0;
    return count;
}

/// Echoes the small requests that have been reported, and returns how many they were.
std::size_t echo_all(Node &server)
{
    const std::size_t count = server.completions.size();
    for (; !server.completions.empty(); server.completions.pop_front()) {
        const Completion &request = server.completions.front();
        CHECK_EQ(reply(server.endpoint, request, request.bytes()).status, WEFT_OK);
    }
    return count;
}

} // namespace

TEST(a_call_brings_a_request_and_a_reply_of_any_size)
{
    Service service(small_thresholds);
    constexpr std::size_t sizes[] = {0, 1, 48, 49, 512, 513, 4096, 4097, 12'000, 300'000};
    std::uint64_t id = 0;
    for (const std::size_t request_size : sizes) {
        for (const std::size_t reply_size : {request_size, sizes[id / 2 % std::size(sizes)]}) {
            const std::vector<std::byte> out = payload(request_size, ++id);
            const std::vector<std::byte> back = payload(reply_size, ++id);
            Inbox room(reply_size + 5);
            Inbox fetched(request_size);
            service.call(out, room.room(), {.method = echo, .timeout = 1min, .context = &room});
            Completion request = service.request();
            CHECK_EQ(request.other(), service.to_a);
            CHECK_EQ(request.lost, request_size > WEFT_MAX_IN_PLACE ? request_size : 0);
            if (request.lost != 0) {
                CHECK(fetch(service.b.endpoint, request, fetched.room()));
                request = service.request();
                CHECK(request.lost == 0 && fetched.has(request_size, id - 1));
            }
            CHECK(request.length == request_size && holds(request.bytes(), id - 1));

            const Posted replied =
                reply(service.b.endpoint, request, std::span(back), {.context = &id});
            CHECK(replied.status == WEFT_OK || (replied && reply_size > WEFT_MAX_IN_PLACE));
            if (replied.status == WEFT_QUEUED) {
                const Completion sent = service.b.expect();
                CHECK(sent.is_send() && sent.context == &id && sent.data == request.data);
            }
            const Completion done = service.a.expect();
            CHECK(done.flags == WEFT_CALL && done.context == &room && done.tag == echo);
            CHECK(done.other() == service.to_b && done.buffer == room.room().data());
            CHECK(done.length == reply_size && room.has(reply_size, id));
        }
    }
    service.expect_idle();
}

TEST(requests_come_in_order_and_are_answered_in_any)
{
    constexpr std::size_t calls = 3000;
    Service service(small_thresholds);
    std::mt19937_64 random(seed());
    std::vector<std::vector<std::byte>> out;
    std::deque<Inbox> rooms;
    for (std::size_t id = 0; id < calls; ++id) {
        const std::size_t size = random() % (id % 50 == 0 ? WEFT_MAX_IN_PLACE : 100);
        Inbox &inbox = rooms.emplace_back(size);
        service.call(out.emplace_back(payload(size, id)), inbox.room(),
                     {.method = echo, .context = &inbox, .flags = WEFT_MORE});
    }
    std::vector<Completion> requests;
    for (std::size_t id = 0; id < calls; ++id) {
        const Completion &request = requests.emplace_back(service.request());
        CHECK(request.length == out[id].size() && holds(request.bytes(), id));
    }
    CHECK_EQ(waiting_as(service.b, "requests"), calls);
    std::ranges::shuffle(requests, random);
    for (const Completion &request : requests)
        CHECK_EQ(reply(service.b.endpoint, request, request.bytes()).status, WEFT_OK);
    service.a.expect_many(calls);
    for (std::size_t id = 0; id < calls; ++id)
        CHECK(rooms[id].has(out[id].size(), id));
    service.expect_idle();
}

TEST(a_call_tells_of_an_error_code_a_short_room_and_an_unknown_method)
{
    Service service;
    const std::vector<std::byte> large = payload(100'000, 1);
    Inbox room(10);
    service.call(large, room.room());
    const Completion unwanted = service.request();
    CHECK(reply(service.b.endpoint, unwanted, std::span(large).first(10), {.code = 413}));
    const Completion refused = service.a.expect(WEFT_ERR_SERVER);
    CHECK(refused.data == 413 && refused.flags == WEFT_CALL && room.has(10, 1));
    CHECK_CONTAINS(service.a.runtime.explain(refused), "error code 413");

    service.call({}, room.room());
    CHECK(reply(service.b.endpoint, service.request(), std::span(large).first(25)));
    CHECK(service.a.expect(WEFT_ERR_TRUNCATED).lost == 15 && room.has(10, 1));

    for (const std::size_t size : {std::size_t{8}, large.size()}) {
        service.call(std::span(large).first(size), {}, {.method = echo + 1});
        const Completion unknown = service.a.expect(WEFT_ERR_METHOD);
        CHECK_CONTAINS(service.a.runtime.explain(unknown),
                       "method 8 on " + service.b.text() + " did not run");
    }
    // That one has never served anything.
    post([&] {
        return call(service.b.endpoint, service.to_a, std::span<char>(), std::span<char>());
    });
    CHECK(service.b.expect(WEFT_ERR_METHOD).is(WEFT_NOT_RUN));
    service.expect_idle();
}

TEST(wrong_calls_and_replies_are_refused_and_lose_nothing)
{
    Service service;
    weft_call_op op{};
    op.peer = static_cast<weft_peer>(service.to_b);
    op.reply_room = 1;
    CHECK_EQ(weft_call(service.a.endpoint.handle(), &op), WEFT_ERR_INVALID);
    CHECK(!call(service.a.endpoint, service.to_b, std::span<char>(), std::span<char>(),
                {.flags = WEFT_QUIET}));
    CHECK(!call(service.a.endpoint, Peer{12345}, std::span<char>(), std::span<char>()));

    const std::vector<std::byte> large = payload(5000, 1);
    Inbox room(large.size());
    service.call(large, {});
    const Completion request = service.request();
    CHECK_CONTAINS(fetch(service.b.endpoint, request, room.room().first(4999)).error().message,
                   "has 5000 bytes");
    CHECK(fetch(service.b.endpoint, request, room.room()));
    CHECK_EQ(reply(service.b.endpoint, request, std::span<char>()).status, WEFT_ERR_BUSY);
    CHECK(service.request().data == request.data && room.has(large.size(), 1));
    CHECK_EQ(fetch(service.b.endpoint, request, room.room()).status, WEFT_ERR_INVALID);
    CHECK_EQ(reply(service.a.endpoint, request, std::span<char>()).status, WEFT_ERR_INVALID);
    CHECK(reply(service.b.endpoint, request, std::span<char>()));
    CHECK_CONTAINS(reply(service.b.endpoint, request, std::span<char>()).error().message, "once");
    service.a.expect();
    service.expect_idle();
}

TEST(a_call_that_is_given_up_at_any_step_gives_both_buffers_back)
{
    Service service({.link = small_thresholds.link + ",grant=64K"});
    service.warm_up();
    const std::vector<std::byte> back = payload(400'000, 2);
    std::map<Status, std::size_t> outcomes;
    for (const std::size_t size : {std::size_t{8}, std::size_t{3000}, back.size()}) {
        for (std::size_t steps = 0; steps < 24; ++steps) {
            std::vector<std::byte> out = payload(size, 1);
            Inbox room(size);
            Inbox fetched(size);
            const auto serve_all = [&] {
                for (; !service.b.completions.empty(); service.b.completions.pop_front()) {
                    const Completion &got = service.b.completions.front();
                    if (!got.is(WEFT_REQUEST) || !got.ok())
                        continue;
                    CHECK(holds(got.bytes(), 1));
                    CHECK(got.lost != 0
                              ? fetch(service.b.endpoint, got, fetched.room())
                              : reply(service.b.endpoint, got, std::span(back).first(size)));
                }
            };
            service.call(out, room.room(), {.method = echo, .context = &room});
            std::size_t polls = 0;
            poll_until([&] { return serve_all(), polls++ >= steps * steps / 4; });
            const bool is_canceled = service.a.endpoint.cancel(&room);
            poll_until([&] { return serve_all(), !service.a.completions.empty(); });
            ++outcomes[service.a.expect(is_canceled ? WEFT_ERR_CANCELED : WEFT_OK).status];
            CHECK(is_canceled || room.has(size, 2));

            fill(out, 3);
            fill(room.room(), 4);
            // A further call shows that the server has seen this one.
            service.call({}, {}, {.method = echo + 1});
            poll_until([&] {
                serve_all();
                return !service.a.completions.empty() &&
                       blocks_in_use(service.b.endpoint.handle()) == 0;
            });
            service.a.expect(WEFT_ERR_METHOD);
            service.a.expect_idle();
            CHECK(room.has(size, 4));
        }
    }
    CHECK(outcomes[WEFT_ERR_CANCELED] >= 3);
}

TEST(a_call_times_out_while_its_server_stands_still_and_says_whether_it_may_have_run)
{
    Service service;
    std::vector<std::byte> out = payload(200'000, 1);
    Inbox room(8);
    const auto time_out = [&](std::size_t size) {
        const auto posted_at = Bed::current().now();
        service.call(std::span(out).first(size), room.room(), {.method = echo, .timeout = 20ms});
        const Completion done = service.a.expect(WEFT_ERR_TIMEOUT);
        CHECK(Bed::current().now() - posted_at >= 20ms && done.length == 0);
        return done;
    };
    service.b.paused = true;
    CHECK_CONTAINS(service.a.runtime.explain(time_out(8)), "did not run");
    service.b.paused = false;
    service.warm_up();

    for (const std::size_t size : {std::size_t{8}, out.size()}) {
        Completion done;
        do { // A busy host may let the last answer grow old.
            service.warm_up();
            service.b.paused = true;
            done = time_out(size);
            service.b.paused = false;
        } while (done.is(WEFT_NOT_RUN));
        CHECK_CONTAINS(service.a.runtime.explain(done), "may have run");
        const Completion late = service.request();
        if (late.lost == 0) {
            CHECK(reply(service.b.endpoint, late, late.bytes()));
        } else {
            CHECK(fetch(service.b.endpoint, late, std::span(out)));
            CHECK(service.b.expect(WEFT_ERR_CANCELED).buffer == out.data());
        }
    }
    service.settle();
    service.shake_hands();
    CHECK(room.is_blank_from(0));
    service.expect_idle();
}

TEST(timeouts_end_in_the_order_of_their_deadlines)
{
    Service service;
    service.warm_up();
    std::array<int, 3> contexts{};
    service.call({}, {}, {.method = echo, .context = &contexts[2]});
    service.call({}, {}, {.method = echo, .timeout = 400ms, .context = &contexts[1]});
    service.call({}, {}, {.method = echo, .timeout = 1ms, .context = contexts.data()});
    for (const int &context : std::span(contexts).first(2)) {
        Completion done;
        if (Bed::current().runs_in_real_time())
            service.a.endpoint.wait({&done, 1});
        else
            done = service.a.next();
        CHECK(done.status == WEFT_ERR_TIMEOUT && done.context == &context);
    }
    CHECK(service.a.endpoint.cancel(&contexts[2]) && !service.a.endpoint.cancel(&contexts[2]));
    service.a.expect(WEFT_ERR_CANCELED);
}

TEST(calls_are_canceled_in_any_order_and_the_others_get_their_replies)
{
    constexpr std::size_t calls = 600;
    Service service;
    service.warm_up();
    std::mt19937_64 random(seed());
    const std::vector<std::byte> out = payload(8, 1);
    std::deque<Inbox> rooms;
    // Several calls share each context, which counts those that are pending.
    std::array<std::size_t, 100> pending{};
    std::size_t canceled = 0;
    for (std::size_t id = 0; id < calls; ++id) {
        std::size_t &context = pending[random() % pending.size()];
        service.call(out, rooms.emplace_back(out.size()).room(),
                     {.method = echo, .context = &context});
        ++context;
        if (random() % 2 == 0)
            continue;
        std::size_t &chosen = pending[random() % pending.size()];
        CHECK_EQ(service.a.endpoint.cancel(&chosen), chosen != 0);
        if (chosen == 0)
            continue;
        CHECK(service.a.expect(WEFT_ERR_CANCELED).context == &chosen);
        --chosen;
        ++canceled;
    }
    poll_until(
        [&] { return echo_all(service.b), service.a.completions.size() == calls - canceled; });
    for (std::size_t left = calls - canceled; left > 0; --left)
        --*static_cast<std::size_t *>(service.a.expect().context);
    CHECK(pending == decltype(pending){});
    CHECK_EQ(std::ranges::count_if(rooms, [](const Inbox &room) { return room.has(8, 1); }),
             std::ptrdiff_t(calls - canceled));
}

TEST(a_reply_reaches_only_the_connection_that_asked)
{
    Service service;
    const std::vector<std::byte> stale = payload(8, 1);
    const std::vector<std::byte> fresh = payload(8, 2);
    Inbox room(8);
    service.call({}, room.room());
    const Completion first = service.request();
    must(service.a.endpoint.drop_peer(service.to_b));
    CHECK(!service.a.expect(WEFT_ERR_CANCELED).is(WEFT_NOT_RUN));

    poll_until([&] { return !service.b.endpoint.path(service.to_a); });
    service.call({}, room.room());
    const Completion second = service.request();
    const std::uint64_t sent = sent_by(service.b.endpoint).eager;
    CHECK(reply(service.b.endpoint, first, std::span(stale)));
    CHECK_EQ(sent_by(service.b.endpoint).eager, sent);
    CHECK(reply(service.b.endpoint, second, std::span(fresh)));
    CHECK(service.a.expect().length == 8 && room.has(8, 2));
    service.expect_idle();
}

TEST(closing_either_side_ends_the_calls_between_them)
{
    for (const bool server_closes : {true, false}) {
        Service service;
        const std::vector<std::byte> large = payload(100'000, 1);
        service.warm_up();
        for (const std::size_t size : {std::size_t{8}, large.size(), std::size_t{2000}})
            service.call(std::span(large).first(size), {});
        poll_until([&] { return service.b.completions.size() == 3; });
        if (server_closes) {
            (void)service.b.close();
            for (std::size_t left = 3; left > 0; --left)
                CHECK(!service.a.expect(WEFT_ERR_PEER_GONE).is(WEFT_NOT_RUN));
            service.a.expect_idle();
        } else {
            (void)service.a.close();
            for (std::size_t left = 3; left > 0; --left)
                CHECK_EQ(reply(service.b.endpoint, service.request(), std::span<char>()).status,
                         WEFT_OK);
            service.b.expect_idle();
        }
    }
}

TEST(a_flood_of_calls_takes_bounded_memory_and_starves_no_other_client)
{
    if (Bed::current().workers_per_host() < 2)
        skip("a host of this bed has one worker");
    constexpr std::size_t flood = 6000;
    Service service({.engine = ",budget=1M"});
    service.warm_up();
    const std::vector<std::byte> out = payload(1000, 1);
    Inbox room(out.size());
    for (std::size_t count = 0; count < flood; ++count)
        service.call(out, room.room());
    poll_until([&] { return waiting_as(service.b, "queued requests") > flood / 2; });
    // Half of the budget, in buffers of 4 KiB.
    CHECK(service.b.completions.size() <= 128);
    const std::deque<Completion> held = std::exchange(service.b.completions, {});

    Node other(0);
    post([&] {
        return call(other.endpoint, other.add(service.b), std::span(out), room.room(),
                    {.method = echo});
    });
    poll_until([&] {
        for (const Completion &request : service.b.completions)
            if (request.other() != service.to_a)
                return bool(reply(service.b.endpoint, request, request.bytes()));
        return false;
    });
    other.expect();
    std::erase_if(service.b.completions,
                  [&](const auto &at) { return at.other() != service.to_a; });
    CHECK(held.size() + service.b.completions.size() <= 128);

    service.b.completions.insert(service.b.completions.end(), held.begin(), held.end());
    std::size_t served = 0;
    poll_until([&] { return (served += echo_all(service.b)) == flood; });
    service.a.expect_many(flood);
    CHECK(room.has(out.size(), 1));
    service.expect_idle();
}

TEST(a_slow_server_gives_a_new_client_its_turn_soon)
{
    if (Bed::current().workers_per_host() < 2)
        skip("a host of this bed has one worker");
    constexpr std::size_t flood = 900; // Reports count up to 1,000.
    Service service;
    service.warm_up();
    Node other(0);
    service.b.paused = true;
    for (std::size_t count = 0; count < flood; ++count)
        service.call({}, {}, {.method = echo, .flags = WEFT_MORE});
    post([&] {
        return call(other.endpoint, other.add(service.b), std::span<char>(), std::span<char>(),
                    {.method = echo});
    });
    poll_until([&] {
        service.b.endpoint.poll({});
        return waiting_as(service.b, "requests") + waiting_as(service.b, "queued requests") +
                   waiting_as(service.b, "unexpected messages") +
                   waiting_as(service.b, "further unexpected messages") ==
               flood + 1;
    });
    std::size_t ahead = 0;
    for (Completion request;
         service.b.endpoint.poll({&request, 1}).empty() || request.other() == service.to_a;)
        ++ahead;
    CHECK(ahead <= 100);
}

ROLE(echo_server)
{
    Node node(1, {.port = arguments.at(0)});
    must(serve(node.endpoint, echo));
    tell_parent(node.text());
    std::size_t served = 0;
    poll_until([&] { return served += echo_all(node), parent_has_spoken(); });
    tell_parent(std::to_string(served));
    (void)node.close(); // The client does not poll.
}

TEST(an_idle_clients_next_call_succeeds_after_its_server_has_restarted)
{
    need_processes();
    Node client(0);
    std::string port = "0";
    for (const bool is_killed : {true, false, false}) {
        Process server("echo_server", {port});
        const std::string address = server.hear();
        port = address.substr(address.rfind(':') + 1);
        const std::vector<std::byte> out = payload(32, 1);
        Inbox room(out.size());
        CHECK(call(client.endpoint, must(client.runtime.add_peer(address)), std::span(out),
                   room.room(), {.method = echo}));
        CHECK(client.expect().length == out.size() && room.has(out.size(), 1));
        if (!is_killed) {
            server.tell("close");
            CHECK_EQ(server.hear(), "1");
            server.join();
        }
        // A killed one leaves no word, and nothing starts again sooner than this.
        std::this_thread::sleep_for(is_killed ? 60ms : 2ms);
    }
}

TEST(a_call_to_a_dead_server_did_not_run)
{
    Service service({.engine = ",connect_timeout=100ms"});
    service.warm_up();
    (void)service.b.close();
    poll_until([&] { return !service.a.endpoint.path(service.to_b); });
    service.call({}, {});
    const Completion done = service.a.next();
    CHECK(done.status == WEFT_ERR_UNREACHABLE && done.is(WEFT_NOT_RUN));
    service.a.expect_idle();
}
