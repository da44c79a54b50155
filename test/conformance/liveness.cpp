// SPDX-License-Identifier: BSD-3-Clause
// A silent peer is slow, and dead only by evidence or after `peer_timeout`.
#include "conformance/processes.hpp"
#include "conformance/sleep.hpp"
#include "support/output.hpp"

#include <weft/telemetry.hpp>

#include <thread>

using namespace weft;
using namespace weft::test;
using namespace std::chrono_literals;

namespace {

constexpr auto short_timeout = 200ms;
const NodeOptions impatient = {.engine = ",peer_timeout=200ms,connect_timeout=200ms",
                               .link = small_thresholds.link};

} // namespace

TEST(a_silent_peer_fails_what_is_pending_and_can_connect_again)
{
    const std::vector<std::byte> out = payload(1 << 20, 1);
    for (const bool sleeps : {false, true}) {
        for (const bool sends : {false, true}) {
            Pair pair(impatient);
            pair.shake_hands();
            pair.b.recv({}, {.from = pair.to_a, .tag = 9});
            pair.b.paused = true;
            const auto start = Bed::current().now();
            sends ? pair.a.send(pair.to_b, out) : pair.a.recv({}, {.from = pair.to_b});
            const Completion failed = sleeps ? sleep_for_next(pair.a) : pair.a.next();
            CHECK(failed.status == WEFT_ERR_PEER_GONE && failed.other() == pair.to_b);
            CHECK(Bed::current().now() - start >= short_timeout);
            CHECK_CONTAINS(pair.a.runtime.explain(failed), "silent for 200ms");
            CHECK_CONTAINS(pair.a.runtime.explain(failed), "raise peer_timeout");

            pair.b.paused = false;
            CHECK_CONTAINS(pair.b.runtime.explain(pair.b.expect(WEFT_ERR_PEER_GONE)),
                           "took this side for dead");
            pair.shake_hands();
        }
    }
}

TEST(a_peer_that_listens_but_never_answers_fails_what_is_pending)
{
    Pair pair(impatient);
    pair.b.paused = true;
    pair.a.recv({}, {.from = pair.to_b});
    // On a network nothing shows that it listens.
    pair.a.expect(Bed::current().is_local() ? WEFT_ERR_PEER_GONE : WEFT_ERR_UNREACHABLE);
    pair.b.paused = false;
    poll_for(10ms);
    pair.shake_hands();
}

TEST(silence_counts_only_while_this_side_polls_and_waits_and_starts_afresh)
{
    Pair pair(impatient);
    pair.shake_hands();
    poll_for(10ms);
    pair.b.paused = true;
    poll_for(2 * short_timeout);

    pair.a.recv({}, {.from = pair.to_b});
    pair.a.paused = true;
    poll_for(2 * short_timeout);
    pair.a.paused = false;

    for (int pauses = 0; pauses < 4; ++pauses) {
        pair.b.paused = true;
        poll_for(short_timeout / 2);
        pair.b.paused = false;
        pair.settle();
        poll_for(short_timeout / 5);
    }
    pair.b.send(pair.to_a, {});
    pair.a.expect();
}

TEST(a_peer_that_owes_only_the_ack_of_late_credit_is_not_dead)
{
    constexpr std::size_t size = 1000;
    Pair pair({.engine = ",peer_timeout=200ms,budget=64K"});
    pair.shake_hands();
    const std::vector<std::byte> out = payload(size, 1);
    for (int count = 0; count < 500; ++count)
        pair.a.send(pair.to_b, out, {.flags = WEFT_QUIET});
    pair.settle();
    poll_for(10ms);
    const Sent sent = sent_by(pair.a.endpoint);
    // Two of them may have been the markers of settle().
    const std::uint64_t carried = sent.eager + sent.segmented - 2;
    CHECK(carried < 500);

    // Taking what it holds lets the receiver lend again.
    pair.a.paused = true;
    Inbox in(size);
    for (std::uint64_t count = 0; count < carried; ++count)
        pair.b.recv(in.room());
    pair.b.expect_many(carried);
    poll_for(3 * short_timeout);
    pair.a.paused = false;
    pair.b.recv(in.room());
    CHECK(pair.b.expect().ok() && in.has(size, 1));
}

/// Sleeps on the node until its report of waits names a silent peer, and returns that.
std::string await_report_of_silence(Node &node)
{
    for (Completion done[1];; CHECK(node.endpoint.wait(done, 200ms).empty()))
        for (const Row &row : must(Report::of(node.endpoint, WEFT_TOPIC_WAITS)))
            if (row.text("what") == "silent peer" && row.value("silent_ms") >= 5000)
                return std::string(row.text("peer"));
}

TEST(by_default_a_peer_that_is_silent_for_seconds_is_logged_once_and_not_failed)
{
    Pair pair;
    pair.shake_hands();
    const std::vector<std::byte> out = payload(500'000, 1);
    Inbox in(out.size());
    pair.b.paused = true;
    pair.a.send(pair.to_b, out);
    const std::string log = output_of([&] {
        CHECK_EQ(await_report_of_silence(pair.a), pair.b.text());
        Completion done[1];
        CHECK(pair.a.endpoint.wait(done, 500ms).empty());
    });
    CHECK_CONTAINS(log, pair.b.text() + " has been silent for 5s");
    CHECK_EQ(std::ranges::count(log, '\n'), 1);

    pair.b.paused = false;
    pair.b.recv(in.room());
    pair.a.expect();
    CHECK(pair.b.expect().ok() && in.has(out.size(), 1));
}

TEST(by_default_closing_waits_for_a_peer_that_is_silent_for_seconds)
{
    const NodeOptions defaults = {.engine = ",linger=auto"};
    Pair pair(defaults, {});
    pair.shake_hands();
    const std::vector<std::byte> out = payload(500'000, 1);
    Inbox in(out.size());
    pair.b.recv(in.room());
    pair.a.paused = pair.b.paused = true;
    pair.a.send(pair.to_b, out);
    Result<> closed;
    Bed &bed = Bed::current();
    output_of([&, back_at = bed.now() + 6s] {
        bed.wait_beside([&] { closed = pair.a.endpoint.close(); },
                        [&] {
                            if (bed.now() >= back_at)
                                pair.b.poll();
                            else if (bed.runs_in_real_time())
                                std::this_thread::sleep_for(10ms);
                        });
    });
    must(closed);
    pair.b.paused = false;
    CHECK(pair.b.expect().ok() && in.has(out.size(), 1));
}

TEST(a_sleeper_answers_probes)
{
    Pair pair({.engine = ",peer_timeout=1s"});
    pair.shake_hands();
    pair.a.recv({}, {.from = pair.to_b});
    pair.b.recv({}, {.from = pair.to_a});
    bool sent = false;
    sleep_beside(pair.b, 1, [&, from = Bed::current().now() + 1500ms] {
        pair.a.poll();
        if (!sent && Bed::current().now() >= from)
            sent = bool(pair.a.endpoint.send(pair.to_b, std::span<char>(), {.flags = WEFT_QUIET}));
    });
    pair.b.expect();
    CHECK(pair.a.completions.empty());
}

ROLE(greet_and_sleep)
{
    Node node(1);
    const Peer parent = meet_parent(node);
    for (;;) {
        node.recv({}, {.from = parent});
        node.send(parent, {}, {.flags = WEFT_QUIET});
        CHECK_EQ(sleep_for_next(node).status, WEFT_ERR_PEER_GONE);
    }
}

TEST(a_sleeper_learns_of_a_stopped_process_by_timeout_and_of_a_killed_one_at_once)
{
    need_processes();
    Node node(0, {.engine = ",peer_timeout=1s"});
    Process process("greet_and_sleep");
    const Peer peer = meet(node, process);
    for (const bool killed : {false, true}) {
        node.recv({});
        node.expect();
        node.recv({}, {.from = peer});
        killed ? process.kill() : process.stop();
        const Completion failed = sleep_for_next(node);
        CHECK_EQ(failed.status, WEFT_ERR_PEER_GONE);
        CHECK_CONTAINS(node.runtime.explain(failed), killed ? "exited" : "silent for 1s");
        if (!killed)
            process.resume();
    }
}
