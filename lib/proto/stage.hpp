// SPDX-License-Identifier: BSD-3-Clause
// The stages after match. Each takes self-contained jobs from one rte_ring and returns them
// through another. run() touches no protocol state, so it may be placed on any one lcore.
#pragma once

#include "link/channel.hpp"
#include "runtime/job_ring.hpp"

#include <array>
#include <vector>

namespace weft::proto {

struct Connection;
struct Operation;
struct Receive;

template <typename Job>
class Stage {
public:
    static constexpr unsigned capacity = 255;

    static Result<Stage> create(Placement placement)
    {
        Result<JobRing<Job>> jobs = JobRing<Job>::create(capacity + 1, placement);
        Result<JobRing<Job>> results = JobRing<Job>::create(capacity + 1, placement);
        if (!jobs || !results)
            return jobs ? results.error() : jobs.error();
        return Stage(std::move(*jobs), std::move(*results));
    }

    // The worker's side. Counting the jobs that are out means that neither ring can fill.

    bool idle() const { return outstanding_ == 0; }
    bool full() const { return outstanding_ == capacity; }

    void submit(const Job &job)
    {
        ++outstanding_;
        jobs_.push(job);
    }

    void collect(auto &&finish)
    {
        std::array<Job, 32> burst;
        for (std::size_t count = burst.size(); count == burst.size();) {
            count = results_.pop(burst).size();
            outstanding_ -= count;
            for (const Job &job : std::span(burst).first(count))
                finish(job);
        }
    }

    // The stage's side.

    /// Gives each job a step of work, oldest first, and returns those that are over.
    void run()
    {
        active_count_ += jobs_.pop(std::span(active_).subspan(active_count_)).size();
        std::size_t kept = 0;
        for (Job &job : std::span(active_).first(active_count_)) {
            if (job.step())
                results_.push(job);
            else
                active_[kept++] = job;
        }
        active_count_ = kept;
    }

    /// Whether run() has nothing to do until a peer moves. For a worker that runs the stage itself.
    bool is_waiting() const
    {
        return outstanding_ == active_count_ &&
               std::ranges::all_of(std::span(active_).first(active_count_), &Job::is_waiting);
    }

private:
    Stage(JobRing<Job> jobs, JobRing<Job> results)
        : jobs_(std::move(jobs)), results_(std::move(results)), active_(capacity)
    {
    }

    std::size_t outstanding_ = 0;
    JobRing<Job> jobs_;
    JobRing<Job> results_;
    alignas(cache_line) std::size_t active_count_ = 0;
    std::vector<Job> active_;
};

/// Copies one segment from the link's buffer to its place in the user's.
struct ReassemblyJob {
    Receive *receive;
    const weft_segment *target;
    std::size_t target_count;
    std::size_t offset;
    const std::byte *piece;
    std::size_t piece_length;

    bool step() const
    {
        scatter({target, target_count}, offset, {piece, piece_length});
        return true;
    }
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
