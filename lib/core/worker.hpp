// SPDX-License-Identifier: BSD-3-Clause
// The unit of ownership and of polling: links, pools and stages, and the endpoints on them.
#pragma once

#include "core/internal_protocol.hpp"
#include "core/link_set.hpp"
#include "core/liveness_scan.hpp"
#include "core/runtime.hpp"
#include "core/slow_timer.hpp"
#include "core/worker_sleep.hpp"
#include "core/yield_policy.hpp"
#include "proto/dispatch.hpp"

#include <map>
#include <memory>

namespace weft::core {

class CompletionQueue;
class Endpoint;

class Worker : public ListNode<Worker> {
public:
    static constexpr std::uint64_t all_flags =
        WEFT_BACKGROUND | WEFT_THREAD_SAFE | WEFT_NETWORK_ONLY;

    /// As in weft_worker_options. The caller starts the thread of WEFT_BACKGROUND.
    struct Options {
        const char *listen = nullptr;
        std::uint64_t flags = 0;
        JobKey job_key = {};
    };

    static Result<std::unique_ptr<Worker>> open(Runtime &runtime, const Options &options);
    /// For one worker of a launch, which listens `at` an address that follows from `listen`.
    /// `launch_nodes` is as in link::Setup.
    static Result<std::unique_ptr<Worker>> open(Runtime &runtime, const Options &options,
                                                const Address &at,
                                                std::span<const int> launch_nodes);
    ~Worker();

    /// Runs every stage once, to completion. The match stage may hand completions to `reader`.
    void progress(proto::CompletionReader auto &reader) noexcept;
    void progress() noexcept;
    /// The stage in which internal protocols hear of their operations, and post more.
    void run_protocols();
    bool has_work_for_protocols() const
    {
        return !engine.internal_done.empty() || !scheduled_protocols.empty();
    }

    // Waiting. The caller holds a WorkerGuard. If the worker is thread-safe, other threads get the
    // lock meanwhile.

    /// Repeats `poll`, which makes progress, until it is true or the time is up. It sleeps when
    /// nothing has happened for a while; with `backoff`, only briefly. Returns the last answer.
    bool wait_until(auto &&poll, Instant deadline, Backoff *backoff = nullptr)
    {
        const Clock &clock = *runtime.clock;
        Instant spin_until = clock.now() + clock.spin_time();
        for (;;) {
            sleep.yield_lock();
            const std::uint64_t before = events;
            if (poll())
                return true;
            const Instant now = clock.now();
            if (now >= deadline)
                return false;
            const auto limit = [&] { return backoff ? backoff->next(now, events) : deadline; };
            if (events != before ||
                (now >= spin_until && sleep.sleep(now, std::min(deadline, limit()))))
                spin_until = clock.now() + clock.spin_time();
        }
    }

    /// For closing: polls until `done`, or the linger time is over. Returns `done`'s last answer.
    bool linger_until(auto &&done, Duration at_least = {})
    {
        const auto poll = [&] {
            progress();
            return done();
        };
        Backoff backoff; // Not all that closing waits for wakes a sleeper.
        if (done() ||
            wait_until(poll,
                       runtime.clock->now() + std::max(runtime.settings.linger_time(), at_least),
                       &backoff))
            return true;
        // Some steps take a few polls, however little time a busy host has left us for them.
        for (unsigned polls_left = 8; polls_left > 0; --polls_left)
            if (poll())
                return true;
        return false;
    }

    /// False if packets come only through weft_worker_input, and there is no feeder to call that.
    bool reads_its_links() const { return feeder || !links.needs_input(); }

    /// Gives the endpoint that number or else the lowest free one, and listens for it.
    Result<EndpointIndex> attach(Endpoint &endpoint, std::optional<std::uint32_t> number);
    void detach(EndpointIndex context);
    Endpoint *endpoint(EndpointIndex context) const;
    const std::map<EndpointIndex, Endpoint *> &endpoints() const { return endpoints_; }
    bool in_use() const { return !endpoints_.empty() || open_objects != 0; }
    Placement placement() const { return placement_; }

    WorkerLock lock;
    Runtime &runtime;
    proto::Engine engine;
    std::size_t open_objects = 0; ///< How many objects the user has opened on it.
    List<CompletionQueue, CompletionQueue> all_queues;
    List<InternalProtocol, InternalProtocol> scheduled_protocols;
    List<InternalProtocol, Instant> timed_protocols;
    Instant protocols_due_at = Instant::max(); ///< None of those is due earlier.
    std::vector<const weft_counts *> all_counts;
    std::uint64_t events = 0; ///< Changes when packets come, and when a link fails a channel.
    weft_feeder *feeder = nullptr;
    void *feeder_context = nullptr;
    SlowTimer slow_timer;
    YieldPolicy yield_policy;
    LinkSet links;
    LivenessScan liveness_scan;
    WorkerSleep sleep{*this};

    /// The connections of all its endpoints, by their serials.
    std::map<std::uint64_t, proto::Connection *> connections;
    std::uint64_t connections_opened = 0;
    std::uint64_t endpoints_opened = 0;

    // These come after what they use, so that they are destroyed first.
    std::vector<std::unique_ptr<WorkerService>> placed_stages;
    std::unique_ptr<WorkerService> progress_thread;
    std::unique_ptr<WorkerMonitor> monitor; ///< Null until the worker has its address.

private:
    Worker(Runtime &owner, Placement placement, std::span<const int> launch_nodes,
           proto::Stage<proto::ReassemblyJob> reassembly,
           proto::Stage<proto::RendezvousJob> rendezvous);

    /// Makes the lock a mutex if the flags need one.
    Result<> set_up_lock(std::uint64_t flags);
    /// Whether anything came.
    bool receive(OpenLink &open, proto::CompletionReader auto &reader);
    bool receive_with_placed_reassembly();
    bool has_work_after_match() const
    {
        return !engine.reassembly.idle() || !engine.rendezvous.idle() || !engine.lending.empty() ||
               has_work_for_protocols() || !engine.transmitting.empty() || !engine.ending.empty();
    }
    /// Out of line, since most polls have no work for these stages.
    void run_stages_after_match();
    /// Matches the rest of each link's last burst, because a tick or the end of a channel takes
    /// the packets away. A link whose packets wait for memory keeps them, and gets no tick.
    void finish_bursts();
    void run_tick();
    void schedule_due_protocols(Instant now);

    Placement placement_;
    std::map<EndpointIndex, Endpoint *> endpoints_;
    std::string numbers_taken_; ///< A byte for each, so that the lowest free one is soon found.
};

[[gnu::always_inline]] inline bool Worker::receive(OpenLink &open,
                                                   proto::CompletionReader auto &reader)
{
    std::span<link::Packet> burst = open.unmatched;
    if (burst.empty()) [[likely]] {
        burst = std::span(open.burst).first(open.link->receive(open.burst));
        if (burst.empty())
            return false;
    }
    ++events;
    using enum proto::OnUnexpected;
    open.unmatched =
        proto::dispatch(burst, engine.took_unexpected ? pause : pause_after_a_match, reader);
    return true;
}

[[gnu::always_inline]] inline void Worker::progress(proto::CompletionReader auto &reader) noexcept
try {
    if (slow_timer.should_read_clock()) [[unlikely]]
        run_tick();
    bool found_work = false;
    if (engine.reassembly.is_placed()) [[unlikely]]
        found_work = receive_with_placed_reassembly();
    else
        for (const std::unique_ptr<OpenLink> &open : links)
            found_work |= receive(*open, reader);
    engine.took_unexpected = false;
    if (has_work_after_match()) [[unlikely]]
        run_stages_after_match();
    yield_policy.polled(found_work);
} catch (const std::exception &) { // NOLINT(bugprone-empty-catch)
    // Slow work ran out of memory before it had changed anything, and is due again.
}

/// Each call holds one while it uses a worker, or anything that was opened on it. They do not nest.
/// In a forked child, taking one throws.
class WorkerGuard {
public:
    [[gnu::always_inline]] explicit WorkerGuard(Worker &worker) : worker_(worker)
    {
        worker.lock.enter();
    }
    WorkerGuard(const WorkerGuard &) = delete;
    WorkerGuard &operator=(const WorkerGuard &) = delete;

    [[gnu::always_inline]] ~WorkerGuard()
    {
        if (worker_.lock.is_mutex() && wakes_) [[unlikely]]
            worker_.sleep.end_locked_call();
        worker_.lock.leave();
    }

    /// For a call that has changed nothing.
    void wake_no_one() { wakes_ = false; }

private:
    Worker &worker_;
    bool wakes_ = true;
};

} // namespace weft::core
