// SPDX-License-Identifier: BSD-3-Clause
// The largest sizes, and what happens past them.
#include "conformance/node.hpp"
#include "support/process.hpp"

#include <weft/connection.hpp>
#include <weft/lcores.hpp>
#include <weft/telemetry.hpp>

#include <sys/resource.h>

#include <numeric>
#include <random>

using namespace weft;
using namespace weft::test;
using namespace std::chrono_literals;

namespace {

/// Those that the report of what waits names.
std::string limits_in_force(Node &node)
{
    std::string limits;
    for (const Row &row : must(Report::of(node.endpoint, WEFT_TOPIC_WAITS)))
        limits += std::string(row.text("limit")) + ";";
    return limits;
}

/// Endpoints on UDP take no descriptors.
NodeOptions for_a_crowd(const char *engine = "")
{
    return {.engine = engine, .shares_worker = true, .devices = {"weft_udp0"}};
}

} // namespace

// With a search through the queue for each, this would take hours.
TEST(a_million_receives_are_matched_canceled_failed_and_closed_in_any_order)
{
    const std::size_t count = is_sanitized() ? 20'000 : 1'000'000;
    std::vector<std::uint64_t> words(count);
    std::vector<std::size_t> shuffled(count);
    std::iota(shuffled.begin(), shuffled.end(), 0);
    std::ranges::shuffle(shuffled, std::mt19937_64(seed()));
    Pair pair({.shares_worker = true});
    CompletionQueue queue = must(pair.b.worker.value().open_queue());
    Endpoint receiver = must(
        pair.b.runtime.open_endpoint({.worker = &pair.b.worker.value(), .recv_queue = &queue}));
    const Peer to_receiver = must(pair.a.runtime.add_peer(receiver.address()));

    // A quarter each is matched, is canceled, fails with its peer, and is left for the close.
    const std::size_t memory = resident_bytes();
    for (std::size_t at = 0; at < count; ++at)
        CHECK(receiver.recv(
            std::span(&words[at], 1),
            {.from = at % 4 == 3 ? Peer::any : pair.to_a, .tag = at, .context = &words[at]}));
    CHECK(is_sanitized() || resident_bytes() < memory + count * 300);

    const auto expect_quarter = [&](std::size_t quarter, Status status) {
        std::vector<bool> seen(count);
        for (std::size_t left = count / 4; left > 0; --left) {
            Completion done;
            if (queue.poll({&done, 1}).empty())
                poll_until([&] { return !queue.poll({&done, 1}).empty(); });
            const std::size_t at = done.tag;
            CHECK(done.status == status && at % 4 == quarter && done.context == &words.at(at));
            CHECK(!seen[at] && words[at] == (done.ok() ? ~at : 0));
            seen[at] = true;
        }
    };
    for (const std::size_t at : shuffled)
        if (const std::uint64_t word = ~at; at % 4 == 0)
            pair.a.send(to_receiver, std::as_bytes(std::span(&word, 1)),
                        {.tag = at, .flags = WEFT_INJECT | WEFT_QUIET});
    expect_quarter(0, WEFT_OK);
    for (const std::size_t at : shuffled)
        CHECK(at % 4 > 1 || receiver.cancel(&words[at]) == (at % 4 == 1));
    expect_quarter(1, WEFT_ERR_CANCELED);
    must(pair.a.close());
    expect_quarter(2, WEFT_ERR_PEER_GONE);
    CHECK(is_sanitized() || resident_bytes() < memory + count * 500);
    must(receiver.close());
    expect_quarter(3, WEFT_ERR_CANCELED);
    pair.b.expect_idle();
}

TEST(past_four_million_receives_posts_try_again_and_the_report_names_the_limit)
{
    if (is_sanitized())
        skip("it takes a GiB, and tries nothing that fewer do not");
    Node node(0);
    std::size_t accepted = 0;
    while (accepted < 5'000'000 && node.endpoint.recv(std::span<char>()))
        ++accepted;
    CHECK_EQ(accepted, 4'194'304U);
    CHECK(node.endpoint.recv(std::span<char>()).again() && node.endpoint.room().receives == 0);
    CHECK_CONTAINS(limits_in_force(node), "4194304 receives");
    CHECK(node.endpoint.cancel(nullptr));
    node.expect(WEFT_ERR_CANCELED);
    CHECK(node.endpoint.recv(std::span<char>()));
}

TEST(a_worker_refuses_its_65537th_endpoint_and_gives_out_the_lowest_free_number)
{
    if (is_sanitized())
        skip("it takes a GiB, and tries nothing that fewer do not");
    Node node(0, for_a_crowd());
    const EndpointOptions options = {.worker = &node.worker.value()};
    CHECK_CONTAINS(
        must_fail(node.runtime.open_endpoint({.worker = options.worker, .number = 65536}),
                  WEFT_ERR_LIMIT),
        "65536 endpoints at most");
    std::deque<Endpoint> others;
    while (others.size() < 65535)
        others.push_back(must(node.runtime.open_endpoint(options)));
    CHECK_CONTAINS(must_fail(node.runtime.open_endpoint(options), WEFT_ERR_LIMIT),
                   "65536 endpoints at most");
    for (const std::size_t number : {65535U, 7U})
        must(others[number - 1].close());
    for (const char *number : {"/7", "/65535"})
        CHECK(to_string(others.emplace_back(must(node.runtime.open_endpoint(options))).address())
                  .ends_with(number));
}

TEST(past_1024_unanswered_requests_further_ones_wait)
{
    Pair pair(for_a_crowd(",connect_timeout=100s,linger=1ms"));
    must(listen(pair.b.endpoint));
    std::deque<Endpoint> clients;
    Request last{};
    for (int count = 0; count <= WEFT_MAX_REQUESTS; ++count) {
        clients.push_back(must(pair.a.runtime.open_endpoint({.worker = &pair.a.worker.value()})));
        must(connect(clients.back(), pair.to_b));
        if (count < WEFT_MAX_REQUESTS)
            last = request_of(pair.b.expect());
    }
    poll_until([&] { return limits_in_force(pair.b).find("1024 requests") != std::string::npos; });
    CHECK(pair.b.completions.empty());
    must(reject(pair.b.endpoint, last));
    CHECK(is_event(pair.b.expect(), WEFT_REQUESTED));
    clients.clear();
}

TEST(every_silent_peer_times_out_even_if_one_tick_cannot_scan_them_all)
{
    constexpr std::size_t count = 400;
    Pair pair(for_a_crowd(",peer_timeout=200ms"), for_a_crowd(",linger=1ms"));
    std::deque<Endpoint> crowd;
    while (crowd.size() < count) {
        crowd.push_back(must(pair.b.runtime.open_endpoint({.worker = &pair.b.worker.value()})));
        const Peer member = must(pair.a.runtime.add_peer(crowd.back().address()));
        pair.a.send(member, {}, {.flags = WEFT_ARRIVED});
        pair.a.expect();
        pair.a.recv({}, {.from = member});
    }
    for (std::size_t left = count; left > 0; --left) {
        Completion done;
        CHECK(!pair.a.endpoint.wait({&done, 1}, 1min).empty());
        CHECK_CONTAINS(pair.a.runtime.explain(done), "silent for 200ms");
    }
}

TEST(sizes_past_their_limits_are_refused_by_name)
{
    Node node(0);
    CHECK_CONTAINS(must_fail(Runtime::attach({"weft_engine0,pool=1025G"}), WEFT_ERR_INVALID),
                   "1024G");
    CHECK_CONTAINS(
        must_fail(node.runtime.open_endpoint({.lend_limit = WEFT_MAX_LENT + 1}), WEFT_ERR_LIMIT),
        "65536 at most");
    CHECK_CONTAINS(must_fail(Mailbox::open(node.endpoint, (1 << 24) + 1), WEFT_ERR_INVALID),
                   "16777216");
    const std::vector<std::uint8_t> operand(WEFT_MAX_ATOMIC + 1);
    const Posted atomic = node.endpoint.atomic<std::uint8_t>(
        {node.add(node), Key{}}, WEFT_OP_SUM, {.operand = operand.data(), .count = operand.size()});
    CHECK_CONTAINS(atomic.error().message, "2048 bytes at most");
}

TEST(past_a_million_announcements_the_sender_waits_and_others_go_on)
{
    Pair pair({.link = ",rendezvous=0"});
    pair.shake_hands();
    std::uint64_t accepted = 0;
    int refusals = 0;
    poll_until([&] {
        for (++refusals; pair.a.endpoint.send(pair.to_b, std::span<char>(),
                                              {.tag = accepted, .flags = WEFT_QUIET});
             refusals = 0)
            ++accepted;
        return refusals > 1000 || accepted > 1'200'000;
    });
    CHECK(accepted > 1 << 20 && accepted < 1'200'000);
    CHECK_CONTAINS(limits_in_force(pair.b), "1048576 ");

    Node other(0, {.link = ",rendezvous=0"});
    for (int round = 0; round < 500; ++round) {
        other.send(other.add(pair.b), {}, {.tag = ~0ULL, .flags = WEFT_QUIET});
        pair.b.recv({}, {.from = pair.b.add(other), .tag = ~0ULL, .ignore = 0});
        pair.b.expect();
    }

    std::uint64_t wrong = 0;
    for (std::uint64_t tag = 0; tag < accepted; ++tag) {
        wrong += !pair.b.endpoint.recv(std::span<char>(), {.ignore = ~0ULL});
        wrong += pair.b.next().tag != tag;
    }
    CHECK_EQ(wrong, 0U);
}

ROLE(run_out_of_descriptors)
{
    Pair pair;
    const std::vector<std::byte> out = payload(100, 1);
    Inbox in(100);
    pair.a.send(pair.to_b, out);
    pair.b.recv(in.room());

    // At each number that is too few, the caller waits and its message is kept.
    rlimit limit{};
    getrlimit(RLIMIT_NOFILE, &limit);
    const rlim_t plenty = limit.rlim_cur;
    pair.a.paused = true;
    for (limit.rlim_cur = 3; pair.b.completions.empty(); ++limit.rlim_cur) {
        CHECK(limit.rlim_cur < plenty && setrlimit(RLIMIT_NOFILE, &limit) == 0);
        if (limit.rlim_cur < 10)
            CHECK_CONTAINS(must_fail(pair.a.runtime.open_endpoint(), WEFT_ERR_RESOURCE),
                           "ulimit -n");
        poll_for(3ms);
    }
    limit.rlim_cur = plenty;
    setrlimit(RLIMIT_NOFILE, &limit);
    CHECK(pair.b.expect().ok() && in.has(100, 1));
}

TEST(a_lack_of_descriptors_is_named_and_loses_nothing) { Process("run_out_of_descriptors").join(); }
