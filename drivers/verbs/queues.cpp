// SPDX-License-Identifier: BSD-3-Clause
// --vdev=weft_verbs0: any InfiniBand or RoCE card, through libibverbs.
#include "verbs/queues.hpp"

#include "common/rdma/driver.hpp"
#include "common/rdma/rc_transport.hpp"

#include <functional>

namespace weft::verbs {
namespace {

using rdma::WorkCompletion;
using rdma::WorkRequest;

ibv_wr_opcode opcode_of(WorkRequest::Kind kind)
{
    constexpr std::array opcodes = {IBV_WR_SEND, IBV_WR_RDMA_READ, IBV_WR_RDMA_WRITE};
    return opcodes[static_cast<std::size_t>(kind)];
}

class SendQueue final : public rdma::SendQueue {
public:
    std::size_t post(std::span<const WorkRequest> burst) override
    {
        std::array<ibv_send_wr, rdma::max_depth> requests;
        std::array<ibv_sge, rdma::max_depth> pieces;
        for (std::size_t at = 0; at < burst.size(); ++at) {
            const WorkRequest &work = burst[at];
            pieces[at] = {work.local, work.length, work.local_key};
            ibv_send_wr &request = requests[at];
            request.wr_id = WorkCompletion::of_work;
            request.next = at + 1 < burst.size() ? &requests[at + 1] : nullptr;
            request.sg_list = &pieces[at];
            request.num_sge = work.length != 0 ? 1 : 0;
            request.opcode = opcode_of(work.kind);
            request.send_flags = (work.signalled ? unsigned{IBV_SEND_SIGNALED} : 0) |
                                 (work.is_inline ? unsigned{IBV_SEND_INLINE} : 0);
            request.imm_data = 0;
            if (work.kind != WorkRequest::Kind::send)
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

    std::size_t poll(std::span<WorkCompletion> burst) override
    {
        std::array<ibv_wc, rdma::max_burst> entries;
        const std::size_t count = shared_.completions.poll(std::span(entries).first(burst.size()));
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
        shared_.buffers.request_receives(
            buffers, std::identity(), std::bind_front(ibv_post_srq_recv, shared_.receives.get()));
    }

    void arm() override { shared_.completions.arm(); }

private:
    const rdma::SharedQueues &shared_;
};

constexpr rdma::Kind verbs_kind{
    .cards = {"InfiniBand or RoCE",
              [](ibv_context *card) { return card->device->transport_type == IBV_TRANSPORT_IB; }},
    .open =
        [](rdma::LinkContext &link_context) {
            return rdma::RcTransport::open(link_context, make_queues);
        },
    .read_own_keys = rdma::read_rc_keys};

const link::Registration registration(rdma::driver<verbs_kind>("verbs", 42));

} // namespace

Result<std::unique_ptr<rdma::Queues>> make_queues(const rdma::Card &,
                                                  const rdma::SharedQueues &shared)
{
    return std::unique_ptr<rdma::Queues>(std::make_unique<Queues>(shared));
}

} // namespace weft::verbs
