// SPDX-License-Identifier: BSD-3-Clause
#include "core/worker_sleep.hpp"

#include "core/completion_queue.hpp"
#include "proto/connection.hpp"

namespace weft::core {
namespace {

/// Whether it may be listed for transmission only to await the end of a read, or the user's
/// reading of completions.
bool is_stalled_here(const proto::Connection &connection)
{
    return !connection.rx.pending_reads.empty() || connection.engine.rendezvous.full() ||
           (!connection.rma.responses.empty() && connection.scope.received.is_at_limit());
}

bool can_transmit(const proto::Connection &connection)
{
    const proto::Outgoing *oldest = connection.tx.backlog.front();
    if (oldest && oldest->phase == proto::Outgoing::Phase::copying &&
        !static_cast<const proto::RmaRequest *>(oldest)->request.is_done())
        return true;
    return !is_stalled_here(connection) && connection.make_room(connection.channel->packet_size());
}

} // namespace

Result<> WorkerSleep::share_among_threads()
{
    wait_queue_ = std::make_unique<WaitQueue>(worker_.lock, wait_fd_, WEFT_TRY(EventFd::open()));
    return {};
}

std::uint64_t WorkerSleep::event_count()
{
    // Posts complete and count without telling anyone, so that they cost no more.
    for (const CompletionQueue &queue : worker_.all_queues)
        worker_.events += queue.waiters != 0 && queue.has_unread() ? 1 : 0;
    std::uint64_t sum = worker_.events;
    for (const weft_counts *counts : worker_.all_counts)
        sum += counts->done + counts->failed;
    return sum;
}

Result<Waker *> WorkerSleep::waker()
{
    if (waker_)
        return waker_.get();
    EventFd event_fd = WEFT_TRY(EventFd::open());
    WEFT_TRY(watch(event_fd.descriptor()));
    waker_ = std::make_unique<Waker>(std::move(event_fd));
    return waker_.get();
}

Instant WorkerSleep::arm_links(Instant now)
{
    worker_.slow_timer.read_clock_next_poll();
    const auto has_packets = [](const auto &open) { return !open->unmatched.empty(); };
    if (!worker_.engine.reassembly.idle() || !worker_.engine.rendezvous.is_waiting() ||
        worker_.has_work_for_protocols() || std::ranges::any_of(worker_.links, has_packets))
        return now;

    if (waker_ && !waker_->arm()) {
        ++worker_.events; // It may be for another thread that sleeps.
        return now;
    }

    const std::uint64_t before = worker_.events;
    Instant poll_by = Instant::max();
    Instant tick_by = std::min(worker_.liveness_scan.next(), worker_.protocols_due_at);
    for (const std::unique_ptr<OpenLink> &open : worker_.links) {
        const link::WakeDeadlines asked = open->link->arm(now);
        poll_by = std::min(poll_by, asked.poll_by);
        tick_by = std::min(tick_by, asked.tick_by);
    }
    if (poll_by <= now || worker_.events != before)
        return now;

    // Only now, so that room which comes after this look wakes us.
    proto::retry_refused_credit(worker_.engine);
    // A peer says nothing when it ends its part of a copy.
    bool needs_timer = !worker_.engine.rendezvous.idle() || !worker_.engine.ending.empty();
    for (const proto::Connection &connection : worker_.engine.transmitting) {
        if (can_transmit(connection))
            return now;
        needs_timer |= is_stalled_here(connection);
    }
    if (needs_timer)
        poll_by = std::min(poll_by, backoff_.next(now, worker_.events));
    worker_.yield_policy.rest();
    if (worker_.monitor) {
        worker_.monitor->on_sleep();
        tick_by = worker_.monitor->is_busy() ? now : tick_by;
    }
    return std::min(poll_by, std::max(tick_by, worker_.slow_timer.next_tick()));
}

WorkerSleep::Plan WorkerSleep::plan(Instant now, const EventFd *event_fd) noexcept
try {
    Plan sleep{.descriptors = {}, .until = arm_links(now)};
    if (sleep.until <= now)
        return {};
    for (const std::unique_ptr<OpenLink> &open : worker_.links)
        for (const int descriptor : open->descriptors)
            sleep.descriptors.push_back({descriptor, POLLIN, 0});
    sleep.descriptors.push_back({waker_ ? waker_->descriptor() : -1, POLLIN, 0});
    sleep.descriptors.push_back({event_fd ? event_fd->descriptor() : -1, POLLIN, 0});
    return sleep;
} catch (const std::exception &) {
    return {}; // Polling needs no memory.
}

bool WorkerSleep::sleep(Instant now, Instant limit)
{
    if (wait_queue_) {
        wait_queue_->pass_on(event_count());
        if (wait_queue_->has_leader()) {
            wait_queue_->follow(std::min<Duration>(limit - now, std::chrono::hours(1)));
            return false;
        }
    }
    Plan prepared = plan(now, wait_queue_ ? &wait_queue_->event_fd() : nullptr);
    if (prepared.descriptors.empty())
        return true;
    const Instant until = std::min(prepared.until, limit);
    set_active_until(until);
    const auto sleep = [&] { worker_.runtime.clock->sleep(prepared.descriptors, until); };
    wait_queue_ ? wait_queue_->lead(sleep) : sleep();
    const Instant woke_at = worker_.runtime.clock->now();
    worker_.slow_timer.note_wake(woke_at);
    if (worker_.monitor)
        worker_.monitor->on_wake(woke_at);
    prepared.descriptors.pop_back();
    return std::ranges::any_of(prepared.descriptors, &pollfd::revents);
}

void WorkerSleep::yield_lock()
{
    if (!wait_queue_ && !worker_.feeder)
        return;
    if (wait_queue_)
        wait_queue_->pass_on(event_count());
    weft_feeder *const feed = worker_.feeder;
    void *const context = worker_.feeder_context;
    worker_.lock.leave();
    if (feed)
        feed(reinterpret_cast<weft_worker *>(&worker_), context);
    worker_.lock.yield_to_waiter();
    worker_.lock.enter();
}

Result<int> WorkerSleep::descriptor()
{
    if (wait_fd_)
        return wait_fd_->descriptor();
    WaitFd wait_fd = WEFT_TRY(WaitFd::open());
    for (const std::unique_ptr<OpenLink> &open : worker_.links)
        for (const int descriptor : open->descriptors)
            WEFT_TRY(wait_fd.watch(descriptor));
    WEFT_TRY(wait_fd.watch(waker_ ? waker_->descriptor() : -1));
    return wait_fd_.emplace(std::move(wait_fd)).descriptor();
}

Result<bool> WorkerSleep::arm(Unread completions)
{
    if (!wait_fd_)
        return Error{WEFT_ERR_INVALID,
                     "the worker has no descriptor to arm; call weft_worker_descriptor first"};
    WaitFd &wait_fd = *wait_fd_;
    worker_.progress();
    // The user may not have seen it: this poll, another counter's or the progress thread's came
    // later.
    if (const std::uint64_t latest = event_count(); std::exchange(events_at_arm_, latest) != latest)
        return false;
    for (const CompletionQueue &queue : worker_.all_queues)
        if (completions == Unread::forbids_sleep && queue.has_unread())
            return false;

    const Instant now = worker_.runtime.clock->now();
    const Instant until = arm_links(now);
    if (until <= now)
        return false;
    wait_fd.set(now, until);
    set_active_until(until);
    if (wait_queue_)
        wait_queue_->note_arming();
    return true;
}

} // namespace weft::core
