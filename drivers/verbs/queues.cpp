// SPDX-License-Identifier: BSD-3-Clause
#include "verbs/queues.hpp"

namespace weft::verbs {
namespace {

using rdma::Done;
using rdma::Work;

ibv_wr_opcode opcode_of(Work::Kind kind)
{
    constexpr std::array opcodes = {IBV_WR_SEND, IBV_WR_RDMA_READ, IBV_WR_RDMA_WRITE};
    return opcodes[static_cast<std::size_t>(kind)];
}

class SendQueue final : public rdma::SendQueue {
public:
    std::size_t post(std::span<const Work> burst) override
    {
        std::array<ibv_send_wr, depth> requests;
        std::array<ibv_sge, depth> pieces;
        for (std::size_t at = 0; at < burst.size(); ++at) {
            const Work &work = burst[at];
            pieces[at] = {work.local, work.length, work.local_key};
            ibv_send_wr &request = requests[at];
            request.wr_id = Done::of_work;
            request.next = at + 1 < burst.size() ? &requests[at + 1] : nullptr;
            request.sg_list = &pieces[at];
            request.num_sge = work.length != 0 ? 1 : 0;
            request.opcode = opcode_of(work.kind);
            request.send_flags = (work.signalled ? unsigned{IBV_SEND_SIGNALED} : 0) |
                                 (work.is_inline ? unsigned{IBV_SEND_INLINE} : 0);
            request.imm_data = 0;
            if (work.kind != Work::Kind::send)
                request.wr.rdma = {work.remote, work.remote_key};
        }
        ibv_send_wr *refused = requests.data();
        if (ibv_post_send(pair.get(), requests.data(), &refused) == 0) [[likely]]
            return burst.size();
        return static_cast<std::size_t>(refused - requests.data());
    }
};

class Queues final : public rdma::Queues {
public:
    explicit Queues(const rdma::SharedQueues &shared) : shared_(shared) {}

    std::unique_ptr<rdma::SendQueue> create(ibv_pd *domain, ibv_qp_init_attr &request) override
    {
        auto queue = std::make_unique<SendQueue>();
        queue->pair.reset(ibv_create_qp(domain, &request));
        return queue->pair ? std::move(queue) : nullptr;
    }

    std::size_t poll(std::span<Done> burst) override
    {
        std::array<ibv_wc, max_burst> entries;
        const int polled =
            ibv_poll_cq(shared_.completions.queue.get(),
                        static_cast<int>(std::min(burst.size(), entries.size())), entries.data());
        const auto count = static_cast<std::size_t>(std::max(polled, 0));
        // Of a failed entry only these fields hold, and so not the opcode.
        for (std::size_t at = 0; at < count; ++at)
            burst[at] = {.queue = entries[at].qp_num,
                         .buffer = static_cast<std::uint32_t>(entries[at].wr_id),
                         .length = entries[at].byte_len,
                         .status = entries[at].status};
        return count;
    }

    void refill(std::span<const std::uint32_t> buffers) override
    {
        std::array<ibv_recv_wr, max_burst> requests;
        std::array<ibv_sge, max_burst> pieces;
        ibv_recv_wr *first = nullptr;
        for (std::size_t at = 0; at < buffers.size(); ++at) {
            pieces[at] = {reinterpret_cast<std::uintptr_t>(shared_.buffers.buffer(buffers[at])),
                          rdma::buffer_size, shared_.buffers.key()};
            requests[at] = {buffers[at], first, &pieces[at], 1};
            first = &requests[at];
        }
        // It has room for all, so it fails only with the card, which an event reports.
        if (ibv_recv_wr *refused = nullptr; first)
            ibv_post_srq_recv(shared_.receives.get(), first, &refused);
    }

    void arm() override
    {
        shared_.completions.take_events();
        ibv_req_notify_cq(shared_.completions.queue.get(), 0);
    }

private:
    const rdma::SharedQueues &shared_;
};

} // namespace

Result<std::unique_ptr<rdma::Queues>> make_queues(const rdma::Card &,
                                                  const rdma::SharedQueues &shared)
{
    return std::unique_ptr<rdma::Queues>(std::make_unique<Queues>(shared));
}

} // namespace weft::verbs
