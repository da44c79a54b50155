// SPDX-License-Identifier: BSD-3-Clause
#include "endpoint/helper.hpp"

#include "endpoint/worker.hpp"
#include "runtime/limits.hpp"
#include "runtime/signals.hpp"
#include "runtime/text.hpp"

#include <pthread.h>

#include <cstdlib>

namespace weft::core {
namespace {

/// It looks this often, which is all that a worker in use pays,
constexpr Duration look_period = std::chrono::milliseconds(20);
/// and takes over one that has been left alone for this long.
constexpr Duration patience = std::chrono::milliseconds(10);

/// As the library is loaded: later EAL pins threads, and a new thread would inherit that.
const cpu_set_t allowed_cores = [] {
    cpu_set_t cores{};
    sched_getaffinity(0, sizeof cores, &cores);
    return cores;
}();

std::mutex running_mutex;
List<Helper, Helper> running;
std::atomic<pid_t> running_in;
thread_local bool thread_is_helper = false;

} // namespace

Result<std::unique_ptr<Helper>> Helper::start(Worker &worker)
{
    Result<Bell> bell = Bell::open();
    if (!bell)
        return bell.error();
    std::unique_ptr<Helper> helper(new Helper(worker, std::move(*bell)));

    // Helpers must stop before what they use is torn down. Handlers run in reverse order, and
    // OpenSSL registers its own on first use.
    [[maybe_unused]] static const int registered = (JobKey().prove({}), std::atexit(stop_all));
    try {
        const BlockedSignals inherited;
        helper->thread_ = std::thread(&Helper::run, helper.get());
    } catch (const std::system_error &) {
        return no_thread("start the thread for WEFT_BACKGROUND");
    }
    pthread_setname_np(helper->thread_.native_handle(), "weft-helper");
    pthread_setaffinity_np(helper->thread_.native_handle(), sizeof allowed_cores, &allowed_cores);
    const std::scoped_lock lock(running_mutex);
    running_in = getpid();
    running.push_back(*helper);
    return helper;
}

Helper::~Helper()
{
    const std::scoped_lock lock(running_mutex);
    running.exclude(*this);
    stop();
}

void Helper::stop_all()
{
    // A forked child has no such threads, and may find the mutex held for good.
    if (running_in != getpid())
        return;
    const std::scoped_lock lock(running_mutex);
    for (Helper &helper : running)
        if (!helper.worker_.runtime.is_inherited())
            helper.stop();
}

void Helper::stop()
{
    stopping_ = true;
    bell_.ring();
    if (thread_.joinable())
        thread_.join();
}

bool Helper::is_this_thread() { return thread_is_helper; }

void Helper::run()
{
    thread_is_helper = true;
    const Clock &clock = *worker_.runtime.clock;
    while (!stopping_) {
        pollfd rung{bell_.descriptor(), POLLIN, 0};
        clock.sleep({&rung, 1}, clock.now() + look_period);
        if (rung.revents != 0)
            bell_.clear();
        else if (is_needed() && worker_.gate.borrow(bell_))
            take_over();
    }
}

// A user who armed the descriptor counts as there until its timer has gone off. That leaves it
// readable, so nothing that is done here can take a wake-up away.
bool Helper::is_needed() const
{
    return worker_.runtime.clock->now() > worker_.attended_until() + patience;
}

void Helper::take_over()
{
    const Clock &clock = *worker_.runtime.clock;
    Gate &gate = worker_.gate;
    for (const bool needed = is_needed(); needed && !stopping_ && !gate.is_wanted();) {
        worker_.progress();
        Worker::Sleep sleep = worker_.prepare_sleep(clock.now(), &bell_);
        if (sleep.descriptors.empty())
            continue;
        gate.put_down();
        clock.sleep(sleep.descriptors, sleep.until);
        if (sleep.descriptors.back().revents != 0)
            bell_.clear();
        if (!gate.pick_up())
            return;
    }
    gate.put_down();
}

} // namespace weft::core
