// SPDX-License-Identifier: BSD-3-Clause
// The stages after match. Each takes self-contained jobs from one rte_ring and returns them
// through another. run() touches no protocol state, so it may be placed on any one lcore.
#pragma once

#include "link/channel.hpp"
#include "proto/operation.hpp"
#include "runtime/event_fd.hpp"
#include "runtime/job_ring.hpp"

#include <array>
#include <thread>
#include <vector>

namespace weft::proto {

struct Connection;

/// Waiting: all its jobs are, for a peer or a NIC.
enum class Activity { none, waiting, working };

template <typename Job>
class Stage {
public:
    static constexpr unsigned capacity = 255;

    static Result<Stage> create(Placement placement)
    {
        auto jobs = WEFT_TRY(JobRing<Job>::create(capacity + 1, placement));
        auto results = WEFT_TRY(JobRing<Job>::create(capacity + 1, placement));
        return Stage(std::move(jobs), std::move(results));
    }

    /// From now on another lcore calls run().
    void place(Waker &of_stage, Waker &of_worker)
    {
        stage_waker_ = &of_stage;
        worker_waker_ = &of_worker;
    }
    bool is_placed() const { return stage_waker_ != nullptr; }

    // The worker's side. Counting the jobs that are out means that neither ring can fill.

    bool idle() const { return outstanding_ == 0; }
    bool full() const { return outstanding_ == capacity; }

    void submit(const Job &job)
    {
        submit_later(job);
        hand_over();
    }
    /// The job goes with the others of its burst, at the next advance().
    void submit_later(const Job &job)
    {
        ++outstanding_;
        gathered_[gathered_count_++] = job;
        if (gathered_count_ == gathered_.size())
            hand_over();
    }

    /// Gives the jobs a step, unless another lcore does.
    void advance()
    {
        if (gathered_count_ != 0)
            hand_over();
        if (!is_placed()) [[likely]]
            run();
    }

    /// Returns when that lcore has given each job so many more steps, if it needed them.
    void await_steps(std::uint64_t steps)
    {
        const std::atomic_ref rounds(rounds_);
        // The round that is under way may have passed a job already.
        for (const std::uint64_t last = rounds + steps; is_placed() && rounds <= last;) {
            stage_waker_->wake();
            std::this_thread::yield();
        }
    }

    void collect(auto &&finish)
    {
        std::array<Job, burst_size> burst;
        for (std::size_t count = burst.size(); count == burst.size();) {
            count = results_.pop(burst).size();
            outstanding_ -= count;
            collected_ += count;
            for (const Job &job : std::span(burst).first(count))
                finish(job);
        }
    }

    std::uint64_t collected() const { return collected_; }
    std::uint64_t submitted() const { return collected_ + outstanding_; }

    /// Whether the worker may sleep: the jobs need a peer to move, or their lcore will wake it.
    bool is_waiting() const
    {
        return is_placed() ||
               (outstanding_ == active_count_ &&
                std::ranges::all_of(std::span(active_).first(active_count_), &Job::is_waiting));
    }

    // The stage's side.

    /// Gives each job a step of work, oldest first, and returns those that are over.
    Activity run()
    {
        active_count_ += jobs_.pop(std::span(active_).subspan(active_count_)).size();
        std::size_t kept = 0;
        std::array<Job, burst_size> over;
        std::size_t over_count = 0;
        Activity activity = Activity::none;
        for (Job &job : std::span(active_).first(active_count_)) {
            const bool is_over = job.step();
            activity = std::max(activity, job.is_waiting() ? Activity::waiting : Activity::working);
            if (is_over)
                over[over_count++] = job;
            else
                active_[kept++] = job;
            if (over_count == over.size())
                results_.push(std::span(over).first(std::exchange(over_count, 0)));
        }
        if (over_count != 0)
            results_.push(std::span(over).first(over_count));
        if (std::exchange(active_count_, kept) != kept && is_placed())
            worker_waker_->wake();
        // Pairs with the loads in await_steps().
        std::atomic_ref(rounds_).store(rounds_ + 1, std::memory_order_release);
        return activity;
    }

private:
    static constexpr std::size_t burst_size = 32;

    Stage(JobRing<Job> jobs, JobRing<Job> results)
        : jobs_(std::move(jobs)), results_(std::move(results)), active_(capacity)
    {
    }

    void hand_over()
    {
        jobs_.push(std::span(gathered_).first(std::exchange(gathered_count_, 0)));
        if (is_placed()) [[unlikely]]
            stage_waker_->wake();
    }

    JobRing<Job> jobs_;
    JobRing<Job> results_;
    Waker *stage_waker_ = nullptr;
    Waker *worker_waker_ = nullptr;
    // Each side writes a line of its own.
    alignas(cache_line) std::size_t outstanding_ = 0;
    std::uint64_t collected_ = 0;
    std::size_t gathered_count_ = 0;
    std::array<Job, burst_size> gathered_{};
    alignas(cache_line) std::size_t active_count_ = 0;
    std::uint64_t rounds_ = 0;
    std::vector<Job> active_;
};

/// Copies one segment from the link's buffer to its place in the user's.
struct ReassemblyJob {
    Receive *receive;
    const UserBuffer *target; ///< The receive's, which does not change while it has jobs.
    std::size_t offset;
    const std::byte *piece;
    std::size_t piece_length;

    bool step() const
    {
        target->store(offset, {piece, piece_length});
        return true;
    }

    static bool is_waiting() { return false; }
};

/// Drives a copy between a user's buffer and a peer's.
struct RendezvousJob {
    Connection *connection;
    Operation *operation;
    link::Transfer *transfer;
    link::Transfer::State state;

    bool step()
    {
        state = transfer->advance();
        return state != link::Transfer::State::running && !is_waiting();
    }

    bool is_waiting() const { return state == link::Transfer::State::waiting; }
};

} // namespace weft::proto
