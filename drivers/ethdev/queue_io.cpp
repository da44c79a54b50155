// SPDX-License-Identifier: BSD-3-Clause
#include "ethdev/queue_io.hpp"

namespace weft::ethdev {

Result<QueueIo> QueueIo::open(const Config &config, const link::Setup &setup)
{
    auto pair = WEFT_TRY(QueuePair::claim(config, setup.placement, setup.launch_nodes));
    const QueuePair::Info &facts = pair->facts();
    auto worker_queue =
        WEFT_TRY(facts.steering ? WorkerQueue::take(*facts.steering, facts.queue, config.subnet.own,
                                                    setup.address.port)
                                : std::unique_ptr<WorkerQueue>());
    return QueueIo(std::move(pair), std::move(worker_queue), setup.address.port);
}

bool QueueIo::redirect(rte_mbuf &packet)
{
    const std::uint16_t addressee = addressee_of(bytes_of(packet));
    if (addressee == udp_port_)
        return false;
    const WorkerQueue::Passing passing = worker_queue_->redirect(addressee, packet);
    if (passing == WorkerQueue::Passing::no_room) {
        ++overruns;
        rte_pktmbuf_free(&packet);
    }
    return passing != WorkerQueue::Passing::no_worker;
}

std::size_t QueueIo::transmit(std::span<rte_mbuf *> packets)
{
    const QueuePair::Info &facts = pair_->facts();
    const auto count = static_cast<std::uint16_t>(packets.size());
    std::size_t sent = 0;
    if (worker_queue_)
        sent = worker_queue_->transmit(packets);
    else if (pair_->started())
        sent = rte_eth_tx_burst(facts.port_id, facts.queue, packets.data(), count);
    for (rte_mbuf *packet : packets.subspan(sent))
        rte_pktmbuf_free(packet);
    return sent;
}

void QueueIo::pass_to_worker(std::uint16_t udp_port, std::span<rte_mbuf *> packets)
{
    for (rte_mbuf *packet : packets)
        if (worker_queue_->redirect(udp_port, *packet) != WorkerQueue::Passing::done)
            rte_pktmbuf_free(packet);
}

} // namespace weft::ethdev
