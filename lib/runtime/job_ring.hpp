// SPDX-License-Identifier: BSD-3-Clause
// An rte_ring that carries jobs by value from one thread to another.
#pragma once

#include "runtime/mapping.hpp"

#include <span>
#include <type_traits>

struct rte_ring;

namespace weft {

enum class Producers : bool { one, many };

/// JobRing without its type, so that only one file needs DPDK's ring header.
class RawRing {
public:
    static Result<RawRing> create(unsigned slots, unsigned job_size, Placement placement,
                                  Producers producers);
    bool push(const void *jobs, unsigned count);
    unsigned pop(void *jobs, unsigned most);
    bool empty() const;

private:
    RawRing(Mapping memory, unsigned job_size) : memory_(std::move(memory)), job_size_(job_size) {}
    rte_ring *ring() const { return reinterpret_cast<rte_ring *>(memory_.bytes().data()); }

    Mapping memory_;
    unsigned job_size_;
};

/// It has one consumer.
template <typename Job>
class JobRing {
    static_assert(std::is_trivially_copyable_v<Job> && sizeof(Job) % 4 == 0);

public:
    /// It holds `slots` - 1 jobs; `slots` is a power of two.
    static Result<JobRing> create(unsigned slots, Placement placement,
                                  Producers producers = Producers::one)
    {
        RawRing ring = WEFT_TRY(RawRing::create(slots, sizeof(Job), placement, producers));
        return JobRing(std::move(ring));
    }

    /// False if the ring is full.
    bool push(const Job &job) { return ring_.push(&job, 1); }
    /// All of them, or none.
    bool push(std::span<const Job> jobs)
    {
        return ring_.push(jobs.data(), static_cast<unsigned>(jobs.size()));
    }

    bool empty() const { return ring_.empty(); }

    /// Returns the part of `room` that it filled.
    std::span<Job> pop(std::span<Job> room)
    {
        return room.first(ring_.pop(room.data(), static_cast<unsigned>(room.size())));
    }

private:
    explicit JobRing(RawRing ring) : ring_(std::move(ring)) {}
    RawRing ring_;
};

} // namespace weft
