// SPDX-License-Identifier: BSD-3-Clause
#include "ethdev/steering.hpp"

#include "runtime/address.hpp"
#include "runtime/text.hpp"

#include <rte_ethdev.h>
#include <rte_flow.h>

#include <algorithm>
#include <bit>
#include <thread>

namespace weft::ethdev {
namespace {

/// A worker that polls has a tick each millisecond.
constexpr Duration takeover_delay = std::chrono::milliseconds(2);

/// One queue's mbufs may fill them all, so together they must leave it some.
unsigned redirect_ring_size(std::size_t queues)
{
    return std::bit_floor(static_cast<unsigned>(std::clamp<std::size_t>(4096 / queues, 16, 1024)));
}

/// Null if the port cannot do that.
rte_flow *steer(std::uint16_t port_id, Ipv4 ip, std::uint16_t udp_port, std::uint16_t queue)
{
    rte_flow_attr attributes{};
    attributes.ingress = 1;
    rte_flow_item_ipv4 address{};
    rte_flow_item_ipv4 address_mask{};
    address.hdr.dst_addr = rte_cpu_to_be_32(ip);
    address_mask.hdr.dst_addr = UINT32_MAX;
    rte_flow_item_udp port{};
    rte_flow_item_udp port_mask{};
    port.hdr.dst_port = rte_cpu_to_be_16(udp_port);
    port_mask.hdr.dst_port = UINT16_MAX;
    const rte_flow_item pattern[] = {{RTE_FLOW_ITEM_TYPE_ETH, nullptr, nullptr, nullptr},
                                     {RTE_FLOW_ITEM_TYPE_IPV4, &address, nullptr, &address_mask},
                                     {RTE_FLOW_ITEM_TYPE_UDP, &port, nullptr, &port_mask},
                                     {RTE_FLOW_ITEM_TYPE_END, nullptr, nullptr, nullptr}};
    const rte_flow_action_queue target{queue};
    const rte_flow_action actions[] = {{RTE_FLOW_ACTION_TYPE_QUEUE, &target},
                                       {RTE_FLOW_ACTION_TYPE_END, nullptr}};
    rte_flow_error error{};
    return rte_flow_create(port_id, &attributes, pattern, actions, &error);
}

std::uint16_t burst_length(std::span<rte_mbuf *> packets)
{
    return static_cast<std::uint16_t>(packets.size());
}

} // namespace

void SoftwareSteering::TryLock::lock()
{
    while (!try_lock())
        std::this_thread::yield();
}

Result<std::unique_ptr<SoftwareSteering>>
SoftwareSteering::create(std::uint16_t port_id, std::span<const int> nodes, bool is_started)
{
    std::unique_ptr<SoftwareSteering> steering(new SoftwareSteering(port_id));
    for (const int node : nodes) {
        auto ring = WEFT_TRY(JobRing<rte_mbuf *>::create(redirect_ring_size(nodes.size()),
                                                         {.node = node}, Producers::many));
        steering->queues_.push_back(std::make_unique<SteeredQueue>(std::move(ring)));
    }
    steering->restart([is_started] { return is_started; });
    return steering;
}

void SoftwareSteering::restart(const std::function<bool()> &start)
{
    const std::scoped_lock lock(mutex_);
    // The locks stay taken for as long as the port is stopped.
    if (!std::exchange(is_stopped_, true)) {
        for (const std::unique_ptr<SteeredQueue> &line : queues_) {
            line->receiving.lock();
            line->sending.lock();
        }
    }
    if (!start())
        return;
    is_stopped_ = false;
    for (const std::unique_ptr<SteeredQueue> &line : queues_) {
        line->receiving.unlock();
        line->sending.unlock();
    }
}

WorkerQueue::WorkerQueue(SoftwareSteering &steering, std::uint16_t queue)
    : steering_(steering), queue_(queue), own_(*steering.queues_[queue]), to_read_{queue}
{
    to_read_.reserve(steering.queues_.size());
}

Result<std::unique_ptr<WorkerQueue>>
WorkerQueue::take(SoftwareSteering &steering, std::uint16_t queue, Ipv4 ip, std::uint16_t udp_port)
{
    const std::scoped_lock lock(steering.mutex_);
    for (const std::unique_ptr<SoftwareSteering::SteeredQueue> &line : steering.queues_) {
        if (line->udp_port != 0 && steering.ip_ != ip)
            return make_error(
                WEFT_ERR_INVALID,
                "the port's other workers have the address {}; give all of them the same ip=",
                to_string(Ip::v4(steering.ip_)));
        if (line->udp_port == udp_port)
            return make_error(WEFT_ERR_ADDRESS_IN_USE,
                              "another worker on the port has UDP port {}; close that one, or "
                              "choose another port",
                              udp_port);
    }
    std::unique_ptr<WorkerQueue> worker_queue(new WorkerQueue(steering, queue));
    steering.ip_ = ip;
    worker_queue->own_.udp_port = udp_port;
    worker_queue->rule_ = steer(steering.port_id_, ip, udp_port, queue);
    return worker_queue;
}

WorkerQueue::~WorkerQueue()
{
    rte_flow_error error{};
    if (rule_)
        rte_flow_destroy(steering_.port_id_, rule_, &error);
    own_.udp_port = 0;
    own_.attended_until = Instant{};
    for (rte_mbuf *packet = nullptr; collect({&packet, 1}) != 0;)
        rte_pktmbuf_free(packet);
}

void WorkerQueue::tick(Instant now)
{
    // What no rule covers comes to queue 0. A rule's queue has nothing for the others.
    const bool is_private = rule_ && queue_ != 0;
    if (own_.attended_until.load(std::memory_order_relaxed) != Instant::max())
        own_.attended_until.store(is_private ? Instant::max() : now + takeover_delay,
                                  std::memory_order_relaxed);
    to_read_.resize(1);
    for (std::size_t queue = 0; queue < steering_.queues_.size(); ++queue)
        if (steering_.queues_[queue]->attended_until.load(std::memory_order_relaxed) < now)
            to_read_.push_back(static_cast<std::uint16_t>(queue));
}

std::size_t WorkerQueue::receive(std::uint16_t queue, std::span<rte_mbuf *> packets)
{
    const std::unique_lock held(steering_.queues_[queue]->receiving, std::try_to_lock);
    return held ? rte_eth_rx_burst(steering_.port_id_, queue, packets.data(), burst_length(packets))
                : 0;
}

std::size_t WorkerQueue::transmit(std::span<rte_mbuf *> packets)
{
    const std::unique_lock held(own_.sending, std::try_to_lock);
    return held
               ? rte_eth_tx_burst(steering_.port_id_, queue_, packets.data(), burst_length(packets))
               : 0;
}

WorkerQueue::Passing WorkerQueue::redirect(std::uint16_t udp_port, rte_mbuf &packet)
{
    for (const std::unique_ptr<SoftwareSteering::SteeredQueue> &line : steering_.queues_)
        if (udp_port != 0 && line->udp_port.load(std::memory_order_relaxed) == udp_port)
            return line->redirected.push(&packet) ? Passing::done : Passing::no_room;
    return Passing::no_worker;
}

void WorkerQueue::broadcast_to_workers(rte_mbuf &packet)
{
    for (const std::unique_ptr<SoftwareSteering::SteeredQueue> &line : steering_.queues_) {
        if (line.get() == &own_ || line->udp_port.load(std::memory_order_relaxed) == 0)
            continue;
        // Not a reference: DPDK reuses an mbuf after its last one without a memory barrier.
        rte_mbuf *copy = rte_pktmbuf_copy(&packet, packet.pool, 0, UINT32_MAX);
        if (copy && !line->redirected.push(copy))
            rte_pktmbuf_free(copy);
    }
}

} // namespace weft::ethdev
