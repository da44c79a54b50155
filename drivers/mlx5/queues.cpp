// SPDX-License-Identifier: BSD-3-Clause
// --vdev=weft_mlx50: ConnectX cards, driven directly.
#include "mlx5/queues.hpp"

#include "common/rdma/driver.hpp"
#include "common/rdma/rc_transport.hpp"
#include "mlx5/library.hpp"
#include "mlx5/rings.hpp"
#include "runtime/log.hpp"

#include <cerrno>
#include <map>

namespace weft::mlx5 {
namespace {

class SendQueue final : public rdma::SendQueue {
public:
    SendQueue(rdma::QpPtr made, const mlx5dv_qp &layout, BlueFlameRegister &doorbell)
        : ring_(layout, made->qp_num, doorbell)
    {
        pair = std::move(made);
    }

    std::size_t post(std::span<const rdma::WorkRequest> burst) override
    {
        ring_.post(burst);
        return burst.size();
    }
    void rewind() override { ring_.rewind(); }

private:
    SendRing ring_;
};

class Queues final : public rdma::Queues {
public:
    Queues(const Library &library, const rdma::SharedQueues &shared, const mlx5dv_cq &completions,
           const mlx5dv_srq &receives)
        : library_(library), shared_(shared), completions_(completions), receives_(receives)
    {
    }

    std::unique_ptr<rdma::SendQueue> create(ibv_pd *domain, ibv_qp_init_attr &request) override;

    std::size_t poll(std::span<rdma::WorkCompletion> burst) override
    {
        return completions_.poll(burst, receives_);
    }
    void refill(std::span<const std::uint32_t> buffers) override
    {
        receives_.post(buffers, shared_.buffers);
    }
    void arm() override { completions_.arm(shared_.completions.take_events()); }

private:
    Library library_;
    const rdma::SharedQueues &shared_;
    CompletionRing completions_;
    ReceiveRing receives_;
    std::map<void *, BlueFlameRegister> registers_;
};

std::unique_ptr<rdma::SendQueue> Queues::create(ibv_pd *domain, ibv_qp_init_attr &request)
{
    ibv_qp_init_attr_ex extended{};
    extended.send_cq = request.send_cq;
    extended.recv_cq = request.recv_cq;
    extended.srq = request.srq;
    extended.cap = request.cap;
    extended.qp_type = request.qp_type;
    extended.comp_mask = IBV_QP_INIT_ATTR_PD;
    extended.pd = domain;
    mlx5dv_qp_init_attr own{};
    own.comp_mask = MLX5DV_QP_INIT_ATTR_MASK_QP_CREATE_FLAGS;
    // Otherwise a short packet would land in its completion, and not in its buffer.
    own.create_flags = MLX5DV_QP_CREATE_DISABLE_SCATTER_TO_CQE;
    rdma::QpPtr pair(library_.create_qp(domain->context, &extended, &own));
    if (!pair)
        return nullptr;

    mlx5dv_qp layout{};
    mlx5dv_obj object{};
    object.qp = {pair.get(), &layout};
    if (library_.init_obj(&object, MLX5DV_OBJ_QP) != 0 || layout.sq.stride != SendRing::block ||
        layout.sq.wqe_cnt <
            request.cap.max_send_wr * SendRing::blocks_for(request.cap.max_inline_data)) {
        pair.reset();
        errno = EOPNOTSUPP;
        return nullptr;
    }
    const BlueFlameRegister unused{static_cast<std::byte *>(layout.bf.reg), layout.bf.size};
    BlueFlameRegister &doorbell = registers_.try_emplace(layout.bf.reg, unused).first->second;
    return std::make_unique<SendQueue>(std::move(pair), layout, doorbell);
}

bool is_mlx5(ibv_context *card)
{
    const Library library;
    return library.is_supported && library.is_supported(card->device);
}

const Log mlx5_log("mlx5");

// If the self-test fails, the worker goes on to the verbs driver.
Result<std::unique_ptr<rdma::Transport>> open_mlx5(rdma::LinkContext &link_context)
{
    const Result<> tested =
        link_context.config.is_named ? Result<>() : rdma::self_test(link_context.card, make_queues);
    if (tested)
        return rdma::RcTransport::open(link_context, make_queues);
    static std::atomic_flag warned;
    if (tested.error().status == WEFT_ERR_PROTOCOL && !warned.test_and_set())
        mlx5_log.warning("{}; Weft uses libibverbs instead. Please report this",
                         tested.error().message);
    return tested.error();
}

constexpr rdma::Kind mlx5_kind{
    .cards = {"mlx5", is_mlx5}, .open = open_mlx5, .read_own_keys = rdma::read_rc_keys};

const link::Registration registration(rdma::driver<mlx5_kind>("mlx5", 40));

} // namespace

Result<std::unique_ptr<rdma::Queues>> make_queues(const rdma::Card &card,
                                                  const rdma::SharedQueues &shared)
{
    mlx5dv_cq completions{};
    mlx5dv_srq receives{};
    mlx5dv_obj objects{};
    objects.cq = {shared.completions.queue.get(), &completions};
    objects.srq = {shared.receives.get(), &receives};
    const Library library;
    if (const int code = library.init_obj(&objects, MLX5DV_OBJ_CQ | MLX5DV_OBJ_SRQ))
        return card.error("drive the queues directly", code);
    return std::unique_ptr<rdma::Queues>(
        std::make_unique<Queues>(library, shared, completions, receives));
}

} // namespace weft::mlx5
