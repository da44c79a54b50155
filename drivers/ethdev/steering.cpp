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
constexpr Duration absence = std::chrono::milliseconds(2);

/// One queue's mbufs may fill them all, so together they must leave it some.
unsigned slots_for_passing_on(std::size_t queues)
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
    std::unique_ptr<SoftwareSteering> board(new SoftwareSteering(port_id));
    for (const int node : nodes) {
        Result<JobRing<rte_mbuf *>> ring = JobRing<rte_mbuf *>::create(
            slots_for_passing_on(nodes.size()), {.node = node}, Producers::many);
        if (!ring)
            return ring.error();
        board->lines_.push_back(std::make_unique<SteeredQueue>(std::move(*ring)));
    }
    board->restart([is_started] { return is_started; });
    return board;
}

void SoftwareSteering::restart(const std::function<bool()> &start)
{
    const std::scoped_lock lock(mutex_);
    // The locks stay taken for as long as the port is stopped.
    if (!std::exchange(is_stopped_, true)) {
        for (const std::unique_ptr<SteeredQueue> &line : lines_) {
            line->receiving.lock();
            line->sending.lock();
        }
    }
    if (!start())
        return;
    is_stopped_ = false;
    for (const std::unique_ptr<SteeredQueue> &line : lines_) {
        line->receiving.unlock();
        line->sending.unlock();
    }
}

WorkerQueue::WorkerQueue(SoftwareSteering &board, std::uint16_t queue)
    : board_(board), queue_(queue), own_(*board.lines_[queue]), to_read_{queue}
{
    to_read_.reserve(board.lines_.size());
}

Result<std::unique_ptr<WorkerQueue>> WorkerQueue::take(SoftwareSteering &board, std::uint16_t queue,
                                                       Ipv4 ip, std::uint16_t udp_port)
{
    const std::scoped_lock lock(board.mutex_);
    for (const std::unique_ptr<SoftwareSteering::SteeredQueue> &line : board.lines_) {
        if (line->udp_port != 0 && board.ip_ != ip)
            return make_error(
                WEFT_ERR_INVALID,
                "the port's other workers have the address {}; give all of them the same ip=",
                to_string(Ip::v4(board.ip_)));
        if (line->udp_port == udp_port)
            return make_error(WEFT_ERR_ADDRESS_IN_USE,
                              "another worker on the port has UDP port {}; close that one, or "
                              "choose another port",
                              udp_port);
    }
    std::unique_ptr<WorkerQueue> worker_queue(new WorkerQueue(board, queue));
    board.ip_ = ip;
    worker_queue->own_.udp_port = udp_port;
    worker_queue->rule_ = steer(board.port_id_, ip, udp_port, queue);
    return worker_queue;
}

WorkerQueue::~WorkerQueue()
{
    rte_flow_error error{};
    if (rule_)
        rte_flow_destroy(board_.port_id_, rule_, &error);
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
        own_.attended_until.store(is_private ? Instant::max() : now + absence,
                                  std::memory_order_relaxed);
    to_read_.resize(1);
    for (std::size_t queue = 0; queue < board_.lines_.size(); ++queue)
        if (board_.lines_[queue]->attended_until.load(std::memory_order_relaxed) < now)
            to_read_.push_back(static_cast<std::uint16_t>(queue));
}

std::size_t WorkerQueue::receive(std::uint16_t queue, std::span<rte_mbuf *> packets)
{
    const std::unique_lock held(board_.lines_[queue]->receiving, std::try_to_lock);
    return held ? rte_eth_rx_burst(board_.port_id_, queue, packets.data(), burst_length(packets))
                : 0;
}

std::size_t WorkerQueue::transmit(std::span<rte_mbuf *> packets)
{
    const std::unique_lock held(own_.sending, std::try_to_lock);
    return held ? rte_eth_tx_burst(board_.port_id_, queue_, packets.data(), burst_length(packets))
                : 0;
}

WorkerQueue::Passing WorkerQueue::pass_on(std::uint16_t udp_port, rte_mbuf &packet)
{
    for (const std::unique_ptr<SoftwareSteering::SteeredQueue> &line : board_.lines_)
        if (udp_port != 0 && line->udp_port.load(std::memory_order_relaxed) == udp_port)
            return line->passed_on.push(&packet) ? Passing::done : Passing::no_room;
    return Passing::no_worker;
}

void WorkerQueue::show_to_others(rte_mbuf &packet)
{
    for (const std::unique_ptr<SoftwareSteering::SteeredQueue> &line : board_.lines_) {
        if (line.get() == &own_ || line->udp_port.load(std::memory_order_relaxed) == 0)
            continue;
        rte_pktmbuf_refcnt_update(&packet, 1);
        if (!line->passed_on.push(&packet))
            rte_pktmbuf_free(&packet);
    }
}

} // namespace weft::ethdev
