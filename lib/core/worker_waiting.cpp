// SPDX-License-Identifier: BSD-3-Clause
// A worker's sleep, and its sharing among threads. doc/waiting.md has the rules.
#include "core/completion_queue.hpp"
#include "proto/connection.hpp"
#include "runtime/flags.hpp"

namespace weft::core {
namespace {

/// Whether it may be listed for transmission only to await the end of a read, or the user's
/// reading of completions.
bool is_stalled_here(const proto::Connection &connection)
{
    return !connection.rx.unread.empty() || connection.engine.rendezvous.full() ||
           (!connection.rma.responses.empty() && connection.scope.received.is_crowded());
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

Result<> Worker::share(std::uint64_t flags)
{
    if (Result<> valid = check_flags(flags, sharing_flags, "a worker"); !valid)
        return valid;
    const bool background = (flags & WEFT_BACKGROUND) != 0;
    if (background && !reads_its_links())
        return Error{WEFT_ERR_INVALID, "WEFT_BACKGROUND cannot read a port that the application "
                                       "runs; leave it out, or leave out attached=1"};
    if (flags != 0)
        lock.share();
    if ((flags & WEFT_THREAD_SAFE) != 0 || (background && !WorkerLock::can_be_asymmetric())) {
        Result<EventFd> event_fd = EventFd::open();
        if (!event_fd)
            return event_fd.error();
        wait_queue_ = std::make_unique<WaitQueue>(lock, wait_fd_, std::move(*event_fd));
        lock.make_mutex();
    }
    return {};
}

bool Worker::reads_its_links() const
{
    return feeder || std::ranges::none_of(links_, [](auto &open) { return open->link->is_fed(); });
}

std::uint64_t Worker::news()
{
    // Posts complete and count without telling anyone, so that they cost no more.
    for (const CompletionQueue &queue : all_queues)
        events += queue.waiters != 0 && queue.has_unread() ? 1 : 0;
    std::uint64_t sum = events;
    for (const weft_counts *counts : all_counts)
        sum += counts->done + counts->failed;
    return sum;
}

void Worker::end_locked_call()
{
    wait_queue_->end_call(news());
    lock.leave();
}

Result<Waker *> Worker::waker()
{
    if (waker_)
        return waker_.get();
    Result<EventFd> event_fd = EventFd::open();
    if (!event_fd)
        return event_fd.error();
    if (const Result<> watched = wait_fd_ ? wait_fd_->watch(event_fd->descriptor()) : Result<>();
        !watched)
        return watched.error();
    waker_ = std::make_unique<Waker>(std::move(*event_fd));
    return waker_.get();
}

Instant Worker::rest(Instant now)
{
    slow_timer_.look_at_next_poll();
    const auto has_packets = [](const auto &open) { return !open->unmatched.empty(); };
    if (!engine.reassembly.idle() || !engine.rendezvous.is_waiting() || has_work_for_protocols() ||
        std::ranges::any_of(links_, has_packets))
        return now;

    if (waker_ && !waker_->arm()) {
        ++events; // It may be for another thread that sleeps.
        return now;
    }

    const std::uint64_t before = events;
    Instant poll_by = Instant::max();
    Instant tick_by = liveness_scan_.next();
    for (const std::unique_ptr<OpenLink> &open : links_) {
        const link::SleepLimit asked = open->link->arm(now);
        poll_by = std::min(poll_by, asked.poll_by);
        tick_by = std::min(tick_by, asked.tick_by);
    }
    if (poll_by <= now || events != before)
        return now;

    // Only now, so that room which comes after this look wakes us.
    proto::revisit_refusals(engine);
    // A peer says nothing when it ends its part of a copy.
    bool naps = !engine.rendezvous.idle() || !engine.ending.empty();
    for (const proto::Connection &connection : engine.transmitting) {
        if (can_transmit(connection))
            return now;
        naps |= is_stalled_here(connection);
    }
    if (naps)
        poll_by = std::min(poll_by, naps_.next(now, events));
    yield_policy_.rest();
    if (monitor) {
        monitor->note_rest();
        tick_by = monitor->is_busy() ? now : tick_by;
    }
    return std::min(poll_by, std::max(tick_by, slow_timer_.next_tick()));
}

Worker::Sleep Worker::prepare_sleep(Instant now, const EventFd *event_fd) noexcept
try {
    Sleep sleep{.descriptors = {}, .until = rest(now)};
    if (sleep.until <= now)
        return {};
    sleep.descriptors.reserve(links_.size() + 2);
    for (const std::unique_ptr<OpenLink> &open : links_)
        sleep.descriptors.push_back({open->link->descriptor(), POLLIN, 0});
    sleep.descriptors.push_back({waker_ ? waker_->descriptor() : -1, POLLIN, 0});
    sleep.descriptors.push_back({event_fd ? event_fd->descriptor() : -1, POLLIN, 0});
    return sleep;
} catch (const std::exception &) {
    return {}; // Polling needs no memory.
}

bool Worker::sleep(Instant now, Instant limit)
{
    if (wait_queue_) {
        wait_queue_->pass_on(news());
        if (wait_queue_->has_leader()) {
            wait_queue_->follow(std::min<Duration>(limit - now, std::chrono::hours(1)));
            return false;
        }
    }
    Sleep prepared = prepare_sleep(now, wait_queue_ ? &wait_queue_->event_fd() : nullptr);
    if (prepared.descriptors.empty())
        return true;
    const Instant until = std::min(prepared.until, limit);
    attended_until_.store(until, std::memory_order_relaxed);
    const auto sleep = [&] { runtime.clock->sleep(prepared.descriptors, until); };
    wait_queue_ ? wait_queue_->lead(sleep) : sleep();
    if (monitor)
        monitor->note_waking(runtime.clock->now());
    prepared.descriptors.pop_back();
    return std::ranges::any_of(prepared.descriptors, &pollfd::revents);
}

void Worker::let_others_in()
{
    if (!wait_queue_ && !feeder)
        return;
    if (wait_queue_)
        wait_queue_->pass_on(news());
    weft_feeder *const feed = feeder;
    void *const context = feeder_context;
    lock.leave();
    if (feed)
        feed(reinterpret_cast<weft_worker *>(this), context);
    lock.give_way();
    lock.enter();
}

Result<int> Worker::descriptor()
{
    if (wait_fd_)
        return wait_fd_->descriptor();
    Result<WaitFd> wait_fd = WaitFd::open();
    if (!wait_fd)
        return wait_fd.error();
    for (const std::unique_ptr<OpenLink> &open : links_)
        if (const Result<> watched = wait_fd->watch(open->link->descriptor()); !watched)
            return watched.error();
    if (const Result<> watched = wait_fd->watch(waker_ ? waker_->descriptor() : -1); !watched)
        return watched.error();
    return wait_fd_.emplace(std::move(*wait_fd)).descriptor();
}

Result<bool> Worker::arm()
{
    if (!wait_fd_)
        return Error{WEFT_ERR_INVALID,
                     "the worker has no descriptor to arm; call weft_worker_descriptor first"};
    WaitFd &wait_fd = *wait_fd_;
    progress();
    // The user may not have seen it: this poll, another counter's or the progress thread's came
    // later.
    if (const std::uint64_t latest = news(); std::exchange(news_at_arming_, latest) != latest)
        return false;
    for (const CompletionQueue &queue : all_queues)
        if (queue.has_unread())
            return false;

    const Instant now = runtime.clock->now();
    const Instant until = rest(now);
    if (until <= now)
        return false;
    wait_fd.set(now, until);
    attended_until_.store(until, std::memory_order_relaxed);
    if (wait_queue_)
        wait_queue_->note_arming();
    return true;
}

} // namespace weft::core
