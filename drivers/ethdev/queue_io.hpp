// SPDX-License-Identifier: BSD-3-Clause
// How one worker's frames come and go: on its queue pair and, if the port has several, by way of
// the other workers. It does not look at a frame, but to see which worker it is for.
#pragma once

#include "ethdev/queue_pair.hpp"
#include "ethdev/steering.hpp"
#include "link/driver.hpp"

#include <rte_ethdev.h>

namespace weft::ethdev {

/// Of a frame: the port, or another worker that has read it there.
enum class Source : bool { port, worker };

inline Bytes bytes_of(const rte_mbuf &packet)
{
    return {rte_pktmbuf_mtod(&packet, const std::byte *), packet.data_len};
}

class QueueIo {
public:
    /// Always a whole burst: vectorised drivers return nothing when they are asked for only a few.
    static constexpr std::uint16_t burst_size = 32;

    static Result<QueueIo> open(const Config &config, const link::Setup &setup);

    QueuePair &pair() const { return *pair_; }
    /// Null unless the port has software steering.
    WorkerQueue *worker_queue() const { return worker_queue_.get(); }

    /// Gives `take` each frame that is for this worker or for none, and its source.
    void receive(auto &&take)
    {
        std::array<rte_mbuf *, burst_size> room;
        const auto burst = [&](std::size_t count) { return std::span(room).first(count); };
        if (!worker_queue_) {
            const QueuePair::Info &facts = pair_->facts();
            if (pair_->started())
                for (rte_mbuf *packet :
                     burst(rte_eth_rx_burst(facts.port_id, facts.queue, room.data(), burst_size)))
                    take(*packet, Source::port);
            return;
        }
        for (const std::uint16_t queue : worker_queue_->queues_to_read())
            for (rte_mbuf *packet : burst(worker_queue_->receive(queue, room)))
                if (!redirect(*packet))
                    take(*packet, Source::port);
        for (rte_mbuf *packet : burst(worker_queue_->collect(room))) {
            ++redirected_in;
            take(*packet, Source::worker);
        }
    }

    /// Returns how many the port took, and frees the others.
    std::size_t transmit(std::span<rte_mbuf *> packets);
    /// For frames that a switch would not send back. They are lost if no worker has that port, or
    /// room.
    void pass_to_worker(std::uint16_t udp_port, std::span<rte_mbuf *> packets);

    std::uint64_t redirected_in = 0;
    std::uint64_t overruns = 0; ///< Frames for another worker that found its ring full.

private:
    QueueIo(std::unique_ptr<QueuePair> pair, std::unique_ptr<WorkerQueue> worker_queue,
            std::uint16_t udp_port)
        : pair_(std::move(pair)), worker_queue_(std::move(worker_queue)), udp_port_(udp_port)
    {
    }

    /// False, and the frame is left, unless it is another worker's.
    bool redirect(rte_mbuf &packet);

    std::unique_ptr<QueuePair> pair_;
    std::unique_ptr<WorkerQueue> worker_queue_;
    std::uint16_t udp_port_;
};

} // namespace weft::ethdev
