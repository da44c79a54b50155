// SPDX-License-Identifier: BSD-3-Clause
// Ordinary use of verbs, for the model's own tests.
#pragma once

#include "nic/nic.hpp"
#include "support/payload.hpp"
#include "support/test.hpp"

#include <fcntl.h>
#include <infiniband/efadv.h>
#include <infiniband/mlx5dv.h>
#include <infiniband/verbs.h>

#include <chrono>
#include <functional>
#include <optional>

namespace weft::nic {

/// Steps until it holds, and fails the test if it never does.
void step_until(auto &&holds)
{
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(30);
    for (; !holds(); step())
        if (std::chrono::steady_clock::now() > deadline)
            test::require(false, "it never happened");
}

inline ibv_context *open_card(std::string_view name)
{
    ibv_device **devices = ibv_get_device_list(nullptr);
    ibv_context *context = nullptr;
    for (ibv_device **device = devices; device && *device; ++device)
        if (name == ibv_get_device_name(*device))
            context = ibv_open_device(*device);
    if (devices)
        ibv_free_device_list(devices);
    return context;
}

/// A context with one of everything.
class User {
public:
    static constexpr std::uint64_t iova_shift = std::uint64_t{0x1234} << 48;
    static constexpr std::uint32_t depth = 64, slot = 1024, memory_size = 1 << 20;

    explicit User(std::string_view card, int cq_size = 255) : context(open_card(card))
    {
        CHECK(context);
        undo_.emplace_back([this] { ibv_close_device(context); });
        pd = own(ibv_alloc_pd(context), ibv_dealloc_pd);
        channel = own(ibv_create_comp_channel(context), ibv_destroy_comp_channel);
        cq = own(ibv_create_cq(context, cq_size, nullptr, channel, 0), ibv_destroy_cq);
        for (const int fd : {channel->fd, context->async_fd})
            CHECK(fcntl(fd, F_SETFL, O_NONBLOCK) == 0);
        const unsigned rights =
            IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE;
        region = own(ibv_reg_mr(pd, memory.data(), memory.size(), rights), ibv_dereg_mr);
        shifted =
            own(ibv_reg_mr_iova2(pd, memory.data(), memory.size(), address(0) + iova_shift, rights),
                ibv_dereg_mr);
    }

    User(const User &) = delete;

    ~User()
    {
        for (; !undo_.empty(); undo_.pop_back())
            undo_.back()();
    }

    template <typename T>
    T *own(T *object, int (*destroy)(T *))
    {
        CHECK(object);
        undo_.emplace_back([=] { destroy(object); });
        return object;
    }

    std::uint64_t address(std::size_t offset) const
    {
        return reinterpret_cast<std::uint64_t>(memory.data()) + offset;
    }

    std::span<std::byte> bytes(std::size_t offset, std::size_t size)
    {
        return std::span(memory).subspan(offset, size);
    }

    std::optional<ibv_wc> poll() const
    {
        ibv_wc done{};
        return ibv_poll_cq(cq, 1, &done) == 1 ? std::optional(done) : std::nullopt;
    }

    ibv_wc completion() const
    {
        ibv_wc done{};
        step_until([&] { return ibv_poll_cq(cq, 1, &done) == 1; });
        return done;
    }

    bool was_notified() const
    {
        ibv_cq *which = nullptr;
        void *ignored = nullptr;
        if (ibv_get_cq_event(channel, &which, &ignored) != 0)
            return false;
        ibv_ack_cq_events(which, 1);
        return which == cq;
    }

    ibv_event_type async_event() const
    {
        ibv_async_event event{};
        step_until([&] { return ibv_get_async_event(context, &event) == 0; });
        ibv_ack_async_event(&event);
        return event.event_type;
    }

    std::vector<std::byte> memory = std::vector<std::byte>(memory_size);
    ibv_context *context;
    ibv_pd *pd;
    ibv_comp_channel *channel;
    ibv_cq *cq;
    ibv_mr *region, *shifted;
    ibv_qp *qp = nullptr;

private:
    std::vector<std::function<void()>> undo_;
};

/// What two ends tell each other.
struct Contact {
    ibv_gid gid;
    std::uint16_t lid;
    std::uint32_t number, key;
    std::uint64_t memory;
};

inline Contact contact(const User &user)
{
    ibv_port_attr port{};
    CHECK(ibv_query_port(user.context, 1, &port) == 0);
    Contact result{
        {}, port.lid, user.qp->qp_num, user.shifted->rkey, user.address(0) + User::iova_shift};
    const int index = port.link_layer == IBV_LINK_LAYER_ETHERNET ? 3 : 0;
    CHECK(ibv_query_gid(user.context, 1, index, &result.gid) == 0);
    return result;
}

struct RcUser : User {
    explicit RcUser(std::string_view card = "mlx5_0", int cq_size = 255) : User(card, cq_size)
    {
        ibv_srq_init_attr shared{nullptr, {depth, 1, 0}};
        srq = own(ibv_create_srq(pd, &shared), ibv_destroy_srq);
        make_queue_pair();
    }

    /// The new one takes the place of `qp`.
    void make_queue_pair()
    {
        ibv_qp_init_attr wanted{nullptr, cq, cq, srq, {depth, 0, 1, 0, 200}, IBV_QPT_RC, 0};
        qp = own(ibv_create_qp(pd, &wanted), ibv_destroy_qp);
        ibv_qp_attr to{};
        to.qp_state = IBV_QPS_INIT;
        to.port_num = 1;
        to.qp_access_flags = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE;
        CHECK_EQ(ibv_modify_qp(qp, &to, IBV_QP_STATE | IBV_QP_PORT), EINVAL);
        CHECK_EQ(ibv_modify_qp(
                     qp, &to, IBV_QP_STATE | IBV_QP_PORT | IBV_QP_PKEY_INDEX | IBV_QP_ACCESS_FLAGS),
                 0);
    }

    void connect(const Contact &other, std::uint32_t first_psn = 5)
    {
        peer = other;
        ibv_qp_attr to{};
        to.qp_state = IBV_QPS_RTR;
        to.path_mtu = IBV_MTU_1024;
        to.dest_qp_num = peer.number;
        to.rq_psn = 5;
        to.sq_psn = first_psn;
        to.max_rd_atomic = to.max_dest_rd_atomic = 4;
        to.timeout = 14;
        to.retry_cnt = to.rnr_retry = 7;
        to.ah_attr = {{peer.gid, 0, 3, 64, 0}, peer.lid, 0, 0, 0, peer.lid == 0, 1};
        CHECK_EQ(ibv_modify_qp(qp, &to,
                               IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
                                   IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
                                   IBV_QP_MIN_RNR_TIMER),
                 0);
        to.qp_state = IBV_QPS_RTS;
        CHECK_EQ(ibv_modify_qp(qp, &to,
                               IBV_QP_STATE | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                                   IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC),
                 0);
    }

    /// Into the slot of that number.
    void receive(std::uint64_t id, std::uint32_t size = slot) const
    {
        ibv_sge room{address(id * slot), size, region->lkey};
        ibv_recv_wr request{id, nullptr, &room, 1}, *bad = nullptr;
        CHECK_EQ(ibv_post_srq_recv(srq, &request, &bad), 0);
    }

    /// A read or a write uses the same offset on both sides.
    void post(ibv_wr_opcode opcode, std::uint64_t offset, std::uint32_t size,
              unsigned flags = IBV_SEND_SIGNALED) const
    {
        ibv_sge data{address(offset), size, region->lkey};
        ibv_send_wr request{}, *bad = nullptr;
        request.wr_id = offset;
        request.sg_list = &data;
        request.num_sge = 1;
        request.opcode = opcode;
        request.send_flags = flags;
        request.wr.rdma = {peer.memory + offset, peer.key};
        CHECK_EQ(ibv_post_send(qp, &request, &bad), 0);
    }

    void break_down() const
    {
        ibv_qp_attr to{};
        to.qp_state = IBV_QPS_ERR;
        CHECK_EQ(ibv_modify_qp(qp, &to, IBV_QP_STATE), 0);
    }

    ibv_srq *srq;
    Contact peer{};
};

struct SrdUser : User {
    static constexpr std::uint32_t qkey = 0x1717;

    explicit SrdUser(std::string_view card = "efa_0", int cq_size = 256) : User(card, cq_size)
    {
        ibv_qp_init_attr_ex wanted{};
        wanted.send_cq = wanted.recv_cq = cq;
        wanted.cap = {depth, depth, 1, 1, 32};
        wanted.qp_type = IBV_QPT_DRIVER;
        wanted.comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
        wanted.pd = pd;
        wanted.send_ops_flags =
            IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_RDMA_READ | IBV_QP_EX_WITH_RDMA_WRITE;
        efadv_qp_init_attr kind{};
        kind.driver_qp_type = EFADV_QP_DRIVER_TYPE_SRD;
        qp = efadv_create_qp_ex(context, &wanted, &kind, sizeof kind);
        can_write = qp != nullptr;
        wanted.send_ops_flags = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_RDMA_READ;
        qp =
            own(qp ? qp : efadv_create_qp_ex(context, &wanted, &kind, sizeof kind), ibv_destroy_qp);
        ibv_qp_attr to{};
        to.port_num = 1;
        to.qkey = qkey;
        to.rnr_retry = 3;
        for (const auto &[state, mask] :
             {std::pair<ibv_qp_state, int>{IBV_QPS_INIT,
                                           IBV_QP_PORT | IBV_QP_PKEY_INDEX | IBV_QP_QKEY},
              {IBV_QPS_RTR, 0},
              {IBV_QPS_RTS, IBV_QP_SQ_PSN | IBV_QP_RNR_RETRY}}) {
            to.qp_state = state;
            CHECK_EQ(ibv_modify_qp(qp, &to, IBV_QP_STATE | mask), 0);
        }
    }

    void connect(const Contact &other)
    {
        peer = other;
        ibv_ah_attr route{{peer.gid, 0, 0, 0, 0}, 0, 0, 0, 0, 1, 1};
        handle = own(ibv_create_ah(pd, &route), ibv_destroy_ah);
    }

    void receive(std::uint64_t id) const
    {
        ibv_sge room{address(id * slot) + iova_shift, slot, shifted->lkey};
        ibv_recv_wr request{id, nullptr, &room, 1}, *bad = nullptr;
        CHECK_EQ(ibv_post_recv(qp, &request, &bad), 0);
    }

    void post(ibv_wr_opcode opcode, std::uint64_t offset, std::uint32_t size)
    {
        ibv_qp_ex *queue = ibv_qp_to_qp_ex(qp);
        ibv_wr_start(queue);
        queue->wr_id = offset;
        queue->wr_flags = IBV_SEND_SIGNALED;
        if (opcode == IBV_WR_SEND)
            ibv_wr_send(queue);
        else if (opcode == IBV_WR_RDMA_READ)
            ibv_wr_rdma_read(queue, peer.key, peer.memory + offset);
        else
            ibv_wr_rdma_write(queue, peer.key, peer.memory + offset);
        if (opcode == IBV_WR_SEND && size <= 32)
            ibv_wr_set_inline_data(queue, &memory[offset], size);
        else
            ibv_wr_set_sge(queue, region->lkey, address(offset), size);
        ibv_wr_set_ud_addr(queue, handle, peer.number, peer_qkey);
        CHECK_EQ(ibv_wr_complete(queue), 0);
    }

    bool can_write;
    Contact peer{};
    std::uint32_t peer_qkey = qkey;
    ibv_ah *handle = nullptr;
};

} // namespace weft::nic
