// SPDX-License-Identifier: BSD-3-Clause
#include "progress/progress_thread.hpp"

#include "core/worker.hpp"
#include "runtime/text.hpp"
#include "runtime/threads.hpp"

#include <cstdlib>

namespace weft::core {
namespace {

/// How often the thread looks at its worker. A worker that is in use pays nothing else.
constexpr Duration check_period = std::chrono::milliseconds(20);
/// The thread takes over a worker that has not been polled for this long.
constexpr Duration takeover_delay = std::chrono::milliseconds(10);

std::mutex running_mutex;
List<ProgressThread, ProgressThread> running;
std::atomic<pid_t> running_in;
thread_local bool is_progress_thread = false;

} // namespace

Result<std::unique_ptr<ProgressThread>> ProgressThread::start(Worker &worker)
{
    EventFd event_fd = WEFT_TRY(EventFd::open());
    std::unique_ptr<ProgressThread> progress_thread(
        new ProgressThread(worker, std::move(event_fd)));

    // Progress threads must stop before what they use is torn down. Handlers run in reverse order,
    // and OpenSSL registers its own on first use.
    [[maybe_unused]] static const int registered = (JobKey().prove({}), std::atexit(stop_all));
    progress_thread->thread_ =
        WEFT_TRY(start_background_thread("weft-progress", "start the thread for WEFT_BACKGROUND",
                                         [started = progress_thread.get()] { started->run(); }));
    const std::scoped_lock lock(running_mutex);
    running_in = getpid();
    running.push_back(*progress_thread);
    return progress_thread;
}

ProgressThread::~ProgressThread()
{
    const std::scoped_lock lock(running_mutex);
    running.exclude(*this);
    stop();
}

void ProgressThread::stop_all()
{
    // A forked child has no such threads, and may find the mutex held for good.
    if (running_in != getpid())
        return;
    const std::scoped_lock lock(running_mutex);
    for (ProgressThread &progress_thread : running)
        if (!progress_thread.worker_.runtime.is_inherited())
            progress_thread.stop();
}

void ProgressThread::stop()
{
    stopping_ = true;
    event_fd_.ring();
    if (thread_.joinable())
        thread_.join();
}

bool ProgressThread::is_this_thread() { return is_progress_thread; }

void ProgressThread::run()
{
    is_progress_thread = true;
    const Clock &clock = *worker_.runtime.clock;
    while (!stopping_) {
        pollfd rung{event_fd_.descriptor(), POLLIN, 0};
        clock.sleep({&rung, 1}, clock.now() + check_period);
        if (rung.revents != 0)
            event_fd_.clear();
        else if (is_needed() && worker_.lock.borrow(event_fd_))
            take_over();
    }
}

// A user who armed the descriptor counts as there until its timer has gone off. That leaves it
// readable, so nothing that is done here can take a wake-up away.
bool ProgressThread::is_needed() const
{
    return worker_.runtime.clock->now() > worker_.sleep.active_until() + takeover_delay;
}

void ProgressThread::take_over()
{
    const Clock &clock = *worker_.runtime.clock;
    WorkerLock &lock = worker_.lock;
    for (const bool needed = is_needed(); needed && !stopping_ && !lock.is_wanted();) {
        worker_.progress();
        WorkerSleep::Plan sleep = worker_.sleep.plan(clock.now(), &event_fd_);
        if (sleep.descriptors.empty())
            continue;
        lock.unlock_for_sleep();
        clock.sleep(sleep.descriptors, sleep.until);
        if (sleep.descriptors.back().revents != 0)
            event_fd_.clear();
        if (!lock.relock_after_sleep())
            return;
    }
    lock.unlock_for_sleep();
}

} // namespace weft::core
