// SPDX-License-Identifier: BSD-3-Clause
// Reports that one thread asks for while others run the workers.
#include "progress/lcores.hpp"

#include <weft/telemetry.hpp>

#include <deque>
#include <thread>

using namespace weft;
using namespace weft::test;

namespace {

/// A busy host can keep a worker from its core for longer than a reader waits.
Report report_in_state(Runtime &runtime, std::string_view state)
{
    for (const auto end = std::chrono::steady_clock::now() + 1min;;) {
        Report report = must(Report::of(runtime, WEFT_TOPIC_WORKERS));
        if (report.size() == 1 && report[0].text("state") == state)
            return report;
        CHECK(std::chrono::steady_clock::now() < end);
    }
}

constexpr std::uint64_t crowd_size = 1000;

/// Has a crowd of endpoints send a message each, and then closes them from both ends. A report on
/// so many takes several ticks, so connections come and go in the middle of one.
Result<> gather_and_disperse(Runtime &runtime, Worker &worker, std::atomic<bool> &all_sent)
{
    Result<Endpoint> centre = runtime.open_endpoint({.worker = &worker});
    const Result<Peer> peer = centre ? runtime.add_peer(centre->address()) : centre.error();
    std::deque<Endpoint> crowd;
    for (std::uint64_t number = 0; number < crowd_size; ++number) {
        Result<Endpoint> newest = peer ? runtime.open_endpoint({.worker = &worker}) : peer.error();
        if (!newest)
            return newest.error();
        std::uint64_t heard = ~number;
        if (!centre->recv(std::span(&heard, 1)) ||
            !newest->send(*peer, std::span(&number, 1), {.flags = WEFT_INJECT | WEFT_QUIET}))
            return Error{WEFT_ERR_INVALID, "a post was refused"};
        if (const Result<Completion> done = next_of(runtime, *centre); !done || heard != number)
            return done ? Error{WEFT_ERR_PROTOCOL, "wrong bytes"} : done.error();
        crowd.push_back(std::move(*newest));
    }
    all_sent = true;
    while (!crowd.empty()) {
        crowd.size() % 2 == 0 ? crowd.pop_front() : crowd.pop_back();
        std::this_thread::sleep_for(20us);
    }
    return {};
}

} // namespace

TEST(sums_are_exact_while_a_reader_watches_connections_come_and_go)
{
    Runtime runtime = attach_to_lcores({"weft_udp0"});
    Worker worker = must(runtime.open_worker({.listen = "127.0.0.1:0"}));
    std::atomic<bool> all_sent = false;
    auto running = std::async(std::launch::async,
                              [&] { return gather_and_disperse(runtime, worker, all_sent); });
    std::uint64_t least = 0;
    for (unsigned round = 0; running.wait_for(0s) != std::future_status::ready; ++round) {
        constexpr std::array others = {WEFT_TOPIC_PEERS, WEFT_TOPIC_QUEUES, WEFT_TOPIC_WAITS};
        if (all_sent)
            least = crowd_size;
        else
            must(Report::of(runtime, others[round % others.size()]));
        const Report sums =
            must(Report::of(runtime, round % 2 == 0 ? WEFT_TOPIC_LINKS : WEFT_TOPIC_WORKERS));
        if (sums[0].find("problem"))
            continue;
        CHECK(sums[0].value("sent") >= least && sums[0].value("sent") <= crowd_size);
        least = sums[0].value("sent");
    }
    must(running.get());
    CHECK_EQ(must(Report::of(worker, WEFT_TOPIC_WORKERS))[0].value("received"), crowd_size);
}

TEST(a_reader_outlives_workers_that_close_under_it)
{
    Runtime runtime = attach_to_lcores({});
    auto opening = std::async(std::launch::async, [&] {
        for (int round = 0; round < 20; ++round) {
            Result<Endpoint> endpoint = runtime.open_endpoint();
            if (!endpoint)
                return false;
            Completion none[1];
            endpoint->wait(none, std::chrono::milliseconds(round % 3));
        }
        return true;
    });
    while (opening.wait_for(100us) != std::future_status::ready)
        CHECK(must(Report::of(runtime, WEFT_TOPIC_WORKERS)).size() <= 1);
    CHECK(opening.get() && must(Report::of(runtime, WEFT_TOPIC_WORKERS)).empty());
}

TEST(a_worker_answers_in_its_sleep_and_one_that_is_not_polled_is_named)
{
    for (const std::uint64_t flags : {0ULL, WEFT_THREAD_SAFE}) {
        Runtime runtime = attach_to_lcores({});
        Endpoint endpoint = must(runtime.open_endpoint({.flags = flags}));
        const Mailbox mailbox = must(Mailbox::open(endpoint, 1));
        {
            auto sleeper =
                std::async(std::launch::async, [&] { return next_of(runtime, endpoint); });
            CHECK_EQ(report_in_state(runtime, "sleeping")[0].value("endpoints"), 1U);
            CHECK(mailbox.post(nullptr) && sleeper.get());
        }
        const Report silent = must(Report::of(runtime, WEFT_TOPIC_PEERS));
        CHECK(silent.size() == 1 && silent[0].value("unpolled_ms") >= 250);
        CHECK_EQ(silent[0].text("problem"), "it is not being polled: its thread has exited");
    }
}

TEST(the_background_thread_answers_for_an_application_that_is_away)
{
    Runtime runtime = attach_to_lcores({});
    Endpoint endpoint = must(runtime.open_endpoint({.flags = WEFT_BACKGROUND}));
    endpoint.poll({});
    const Report report = report_in_state(runtime, "background");
    CHECK(report[0].value("unpolled_ms") >= 10);
    CHECK_EQ(report[0].value("thread"), static_cast<std::uint64_t>(gettid()));
}
