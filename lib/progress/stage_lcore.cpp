// SPDX-License-Identifier: BSD-3-Clause
#include "progress/stage_lcore.hpp"

#include "core/slow_timer.hpp"
#include "core/yield_policy.hpp"

#include <map>
#include <mutex>
#include <thread>

namespace weft::core {

class StageLcore {
public:
    StageLcore(Lcore where, EventFd event_fd, bool yields)
        : waker(std::move(event_fd)), lcore(where), yield_policy_(yields)
    {
    }

    ~StageLcore()
    {
        stopping_ = true;
        waker.wake();
        task_.reset();
    }

    Result<> start()
    {
        task_ = WEFT_TRY(LcoreTask::start(lcore, [this] { serve(); }));
        return {};
    }

    /// Calls `change(stages)` between two rounds.
    auto edit(auto &&change)
    {
        ++editors_;
        const std::scoped_lock lock(mutex_);
        --editors_;
        return change(stages_);
    }

    Waker waker;
    const Lcore lcore;

private:
    void serve();
    proto::Activity run_round();

    std::mutex mutex_;
    std::vector<const PlacedStage *> stages_;
    std::atomic<unsigned> editors_ = 0;
    std::atomic<bool> stopping_ = false;
    YieldPolicy yield_policy_;
    std::unique_ptr<LcoreTask> task_;
};

proto::Activity StageLcore::run_round()
{
    while (editors_ != 0) // The mutex is not fair.
        std::this_thread::yield();
    const std::scoped_lock lock(mutex_);
    proto::Activity most = proto::Activity::none;
    for (const PlacedStage *stage : stages_)
        most = std::max(most, stage->run());
    return most;
}

void StageLcore::serve()
{
    // Waking it costs a worker a system call, so it sleeps only when traffic has paused.
    constexpr Duration spin_time = std::chrono::milliseconds(2);
    const Clock clock;
    SlowTimer slow_timer;
    Backoff backoff;
    std::uint64_t busy_rounds = 0;
    Instant busy_at = clock.now();
    while (!stopping_) {
        const proto::Activity activity = run_round();
        const Instant now = clock.now();
        if (slow_timer.is_due(now))
            yield_policy_.tick();
        yield_policy_.polled(activity == proto::Activity::working);
        if (activity == proto::Activity::working) {
            ++busy_rounds;
            busy_at = now;
        } else if (now - busy_at >= spin_time && waker.arm()) {
            // Nothing says when a peer or a NIC has done its part of a copy.
            const bool awaits = activity == proto::Activity::waiting;
            pollfd rung{waker.descriptor(), POLLIN, 0};
            yield_policy_.rest();
            clock.sleep({&rung, 1}, awaits ? backoff.next(now, busy_rounds) : Instant::max());
        }
    }
}

namespace {

struct StageLcores {
    std::mutex mutex;
    std::map<Lcore, std::unique_ptr<StageLcore>> running;
};

/// Never destroyed: a worker may be a static object, or be left open at exit.
StageLcores &stage_lcores()
{
    static auto *const of_process = new StageLcores;
    return *of_process;
}

} // namespace

Result<> PlacedStage::join(Lcore lcore, bool yields, const std::function<void(Waker &)> &prepare)
{
    const std::scoped_lock lock(stage_lcores().mutex);
    std::unique_ptr<StageLcore> &host = stage_lcores().running[lcore];
    if (!host) {
        EventFd event_fd = WEFT_TRY(EventFd::open());
        auto fresh = std::make_unique<StageLcore>(lcore, std::move(event_fd), yields);
        WEFT_TRY(fresh->start());
        host = std::move(fresh);
    }
    host_ = host.get();
    prepare(host->waker);
    host->edit([this](auto &stages) { stages.push_back(this); });
    return {};
}

PlacedStage::~PlacedStage()
{
    if (!host_)
        return;
    const std::scoped_lock lock(stage_lcores().mutex);
    const auto was_last = [this](auto &stages) {
        std::erase(stages, this);
        return stages.empty();
    };
    if (host_->edit(was_last))
        stage_lcores().running.erase(Lcore{host_->lcore});
}

} // namespace weft::core
