// SPDX-License-Identifier: BSD-3-Clause
// How the workers on a port with several queues get each other's packets. A flow rule brings a
// worker's own to its queue. Whatever comes to another queue, for want of such a rule or because no
// rule covers it (ARP, ICMP), is passed on through the worker's ring.
#pragma once

#include "ethdev/subnet.hpp"
#include "runtime/clock.hpp"
#include "runtime/job_ring.hpp"

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

struct rte_flow;
struct rte_mbuf;

namespace weft::ethdev {

/// One for each such port, until the process exits.
class SoftwareSteering {
public:
    /// `nodes` has each queue's NUMA node. Unless it `is_started`, no burst runs before restart().
    static Result<std::unique_ptr<SoftwareSteering>>
    create(std::uint16_t port_id, std::span<const int> nodes, bool is_started);

    /// Calls `start`, which says if the port now runs, while no worker is in a burst.
    void restart(const std::function<bool()> &start);

private:
    friend class WorkerQueue;

    /// No one waits for it on the data path: who finds it taken tries again at the next poll.
    class TryLock {
    public:
        bool try_lock() { return !taken_.exchange(true, std::memory_order_acquire); }
        void lock();
        void unlock() { taken_.store(false, std::memory_order_release); }

    private:
        std::atomic<bool> taken_ = false;
    };

    /// A pair of queues. While its worker polls, no one else writes here.
    struct SteeredQueue {
        explicit SteeredQueue(JobRing<rte_mbuf *> ring) : redirected(std::move(ring)) {}

        JobRing<rte_mbuf *> redirected;
        std::atomic<std::uint16_t> udp_port = 0; ///< Its worker's, or 0.
        alignas(2 * cache_line) TryLock receiving;
        TryLock sending;
        /// After this, other workers read the queue.
        alignas(2 * cache_line) std::atomic<Instant> attended_until{};
    };

    explicit SoftwareSteering(std::uint16_t port_id) : port_id_(port_id) {}

    std::uint16_t port_id_;
    std::vector<std::unique_ptr<SteeredQueue>> queues_;
    std::mutex mutex_; ///< For adding workers, and restarting.
    bool is_stopped_ = false;
    Ipv4 ip_ = 0; ///< Of all its workers.
};

/// One worker's queue in a SoftwareSteering.
class WorkerQueue {
public:
    static Result<std::unique_ptr<WorkerQueue>>
    take(SoftwareSteering &steering, std::uint16_t queue, Ipv4 ip, std::uint16_t udp_port);
    WorkerQueue(const WorkerQueue &) = delete;
    WorkerQueue &operator=(const WorkerQueue &) = delete;
    ~WorkerQueue();

    bool has_flow_rule() const { return rule_ != nullptr; }

    /// Its own, and those that had no worker polling them at the last tick.
    std::span<const std::uint16_t> queues_to_read() const { return to_read_; }
    void tick(Instant now);

    // Each returns how many packets it has filled in, or taken.
    std::size_t receive(std::uint16_t queue, std::span<rte_mbuf *> packets);
    std::size_t collect(std::span<rte_mbuf *> packets)
    {
        return own_.redirected.pop(packets).size();
    }
    std::size_t transmit(std::span<rte_mbuf *> packets);

    enum class Passing { done, no_room, no_worker };
    /// The packet is the caller's still, unless that is done.
    Passing redirect(std::uint16_t udp_port, rte_mbuf &packet);
    /// Gives each other worker a copy of it.
    void broadcast_to_workers(rte_mbuf &packet);

private:
    WorkerQueue(SoftwareSteering &steering, std::uint16_t queue);

    SoftwareSteering &steering_;
    std::uint16_t queue_;
    SoftwareSteering::SteeredQueue &own_;
    rte_flow *rule_ = nullptr;
    std::vector<std::uint16_t> to_read_;
};

} // namespace weft::ethdev
