// SPDX-License-Identifier: BSD-3-Clause
// Tests the model against the vendors' libraries, with no part of Weft above it.
#include "nic/user.hpp"
#include "support/process.hpp"

#include <poll.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <sstream>

namespace weft::nic {
namespace {

using test::fill;
using test::holds;

constexpr std::uint32_t slot = User::slot, large = User::memory_size;
constexpr Faults checked_by_hand{.by_hand = true, .survive_violations = true};

void start(Faults faults = {.by_hand = true})
{
    install({
        {Kind::mlx5, "mlx5_0"},
        {Kind::mlx5, "mlx5_1"},
        {.kind = Kind::mlx5, .name = "mlx5_ib", .infiniband = true, .blueflame = false},
        {Kind::efa, "efa_0"},
        {Kind::efa, "efa_1"},
    });
    faults.seed = test::seed();
    set(faults);
}

template <typename End>
struct Pair {
    template <typename... Arguments>
    explicit Pair(const Arguments &...arguments) : a(arguments...), b(arguments...)
    {
        a.connect(contact(b));
        b.connect(contact(a));
    }

    End a, b;
};

void step_often()
{
    for (int i = 0; i < 20; ++i)
        step();
}

/// Sends of every small size, through several laps of every ring.
void exchange_many(RcUser &a, RcUser &b)
{
    for (std::uint64_t id = 0; id < User::depth; ++id)
        b.receive(id);
    for (std::uint32_t n = 0; n < 3000; ++n) {
        const std::uint32_t size = n % 300;
        fill(a.bytes(0, size), n);
        a.post(IBV_WR_SEND, 0, size,
               (n % 8 == 7 ? IBV_SEND_SIGNALED : 0) | (size <= 200 && n % 3 ? IBV_SEND_INLINE : 0));
        const ibv_wc got = b.completion();
        CHECK(got.status == IBV_WC_SUCCESS && got.opcode == IBV_WC_RECV);
        CHECK(got.byte_len == size && got.qp_num == b.qp->qp_num);
        CHECK(holds(b.bytes(got.wr_id * slot, size), n));
        b.receive(got.wr_id);
        if (n % 8 == 7)
            CHECK_EQ(a.completion().status, IBV_WC_SUCCESS);
    }
    CHECK(!a.poll());
}

/// Writes entries and rings doorbells without libmlx5, to get them wrong.
struct Direct {
    explicit Direct(const RcUser &user)
    {
        mlx5dv_obj objects{};
        objects.qp = {user.qp, &queue};
        CHECK_EQ(mlx5dv_init_obj(&objects, MLX5DV_OBJ_QP), 0);
        control = static_cast<mlx5_wqe_ctrl_seg *>(queue.sq.buf);
        data = reinterpret_cast<mlx5_wqe_data_seg *>(control + 1);
        mlx5dv_set_ctrl_seg(control, 0, MLX5_OPCODE_SEND, 0, user.qp->qp_num, 0, 2, 0, 0);
        mlx5dv_set_data_seg(data, 100, user.region->lkey, user.address(0));
        announce(1);
    }

    void announce(std::uint32_t blocks) const { queue.dbrec[MLX5_SND_DBR] = htobe32(blocks); }
    void ring(std::size_t bytes = 8) const { std::memcpy(queue.bf.reg, control, bytes); }

    mlx5dv_qp queue{};
    mlx5_wqe_ctrl_seg *control;
    mlx5_wqe_data_seg *data;
};

std::string as_line(const Contact &contact)
{
    std::string line;
    for (const std::byte byte : std::as_bytes(std::span(&contact, 1)))
        line += std::to_string(static_cast<int>(byte)) + " ";
    return line;
}

Contact from_line(const std::string &line)
{
    Contact contact{};
    std::istringstream numbers(line);
    for (std::byte &byte : std::as_writable_bytes(std::span(&contact, 1))) {
        int number = 0;
        numbers >> number;
        byte = static_cast<std::byte>(number);
    }
    return contact;
}

template <typename End>
void serve_parent(const char *card)
{
    start({});
    End end(card);
    fill(end.memory, 1);
    end.connect(from_line(test::hear_parent()));
    end.receive(0);
    end.receive(1);
    test::tell_parent(as_line(contact(end)));
    for (std::uint64_t id = 0; id < 2; ++id) {
        const ibv_wc got = end.completion();
        CHECK(got.wr_id == id && holds(end.bytes(id * slot, got.byte_len), 2));
    }
    end.post(IBV_WR_SEND, 0, 500);
    test::hear_parent();
}

/// Returns how a send fares once the other process is dead.
template <typename End>
ibv_wc use_child(const char *role)
{
    start({});
    End end;
    test::Process child(role);
    child.tell(as_line(contact(end)));
    end.connect(from_line(child.hear()));

    child.stop();
    end.post(IBV_WR_RDMA_READ, 0, large);
    CHECK_EQ(end.completion().status, IBV_WC_SUCCESS);
    CHECK(holds(end.memory, 1));
    fill(end.memory, 2);
    end.receive(5);
    for (const std::uint32_t size : {500U, 20U}) {
        end.post(IBV_WR_SEND, 0, size);
        CHECK_EQ(end.completion().status, IBV_WC_SUCCESS);
    }
    child.resume();
    CHECK_EQ(end.completion().byte_len, 500U);
    CHECK(holds(end.bytes(std::size_t{5} * slot, 500), 2));

    child.kill();
    end.post(IBV_WR_RDMA_READ, 0, 100);
    return end.completion();
}

void check_notification(auto &pair)
{
    auto &[a, b] = pair;
    const auto deliver = [&] {
        pair.b.receive(0);
        pair.a.post(IBV_WR_SEND, 0, 8);
        pair.a.completion();
        step();
    };
    for (int round = 0; round < 6; ++round) {
        deliver();
        CHECK(!b.was_notified());
        CHECK_EQ(ibv_req_notify_cq(b.cq, 0), 0); // With an entry waiting.
        step();
        CHECK(b.poll() && b.was_notified());
        CHECK_EQ(ibv_req_notify_cq(b.cq, 0), 0);
        step();
        CHECK(!b.was_notified());
        deliver();
        CHECK(b.was_notified() && !b.was_notified() && b.poll());
    }
    // Nobody steps, and the event is never read: closing must not wait for it.
    set({});
    CHECK_EQ(ibv_req_notify_cq(b.cq, 0), 0);
    b.receive(0);
    a.post(IBV_WR_SEND, 0, 8);
    pollfd channel{b.channel->fd, POLLIN, 0};
    CHECK_EQ(poll(&channel, 1, 30'000), 1);
}

} // namespace

TEST(cards_are_found_as_described)
{
    start();
    {
        const RcUser user;
        CHECK(mlx5dv_is_supported(user.context->device));
        ibv_gid_entry gids[8];
        CHECK_EQ(ibv_query_gid_table(user.context, gids, std::size(gids), 0), 4);
        CHECK(gids[2].gid_type == IBV_GID_TYPE_ROCE_V1 && gids[3].gid_type == IBV_GID_TYPE_ROCE_V2);
        CHECK_EQ(ibv_is_fork_initialized(), IBV_FORK_UNNEEDED);
    }
    install(
        {{.kind = Kind::efa, .name = "mlx5_0", .port_up = false, .has_gid = false, .reads = false},
         {.kind = Kind::mlx5, .name = "locked", .opens = false}});
    CHECK(!open_card("locked") && errno == EACCES);
    CHECK(!open_card("mlx5_1"));
    ibv_context *context = open_card("mlx5_0");
    efadv_device_attr efa{};
    ibv_port_attr port{};
    ibv_gid_entry gid{};
    CHECK(context && efadv_query_device(context, &efa, sizeof efa) == 0);
    CHECK(efa.inline_buf_size == 32 && !(efa.device_caps & EFADV_DEVICE_ATTR_CAPS_RDMA_READ));
    CHECK(ibv_query_port(context, 1, &port) == 0 && port.state == IBV_PORT_DOWN);
    CHECK_EQ(ibv_query_gid_table(context, &gid, 1, 0), 0);
    ibv_close_device(context);
}

TEST(closing_gives_everything_back)
{
    start();
    const std::size_t descriptors = test::open_descriptors();
    for (int round = 0; round < 3; ++round) {
        Pair<RcUser> rc;
        Pair<SrdUser> srd;
        rc.a.post(IBV_WR_RDMA_READ, 0, large);
        srd.a.post(IBV_WR_RDMA_READ, 0, large);
        step();
        CHECK(!rc.a.poll() && !srd.a.poll() && counts().live_queue_pairs == 4);
        CHECK_EQ(ibv_destroy_cq(rc.a.cq), EBUSY);
    }
    step();
    CHECK_EQ(test::open_descriptors(), descriptors);
    CHECK(!counts().live_queue_pairs && !counts().live_registrations && !counts().locked_bytes);
}

TEST(registration_needs_mapped_memory_and_a_memlock_limit)
{
    start();
    User user("mlx5_0");
    void *page = mmap(nullptr, 1, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(!ibv_reg_mr(user.pd, page, 1, IBV_ACCESS_LOCAL_WRITE) && errno == EFAULT);
    user.own(ibv_reg_mr(user.pd, page, 1, 0), ibv_dereg_mr);
    munmap(page, 1);
    CHECK(!ibv_reg_mr(user.pd, page, 1, 0) && errno == EFAULT);
    set({.locked_limit = counts().locked_bytes + large / 2});
    CHECK(!ibv_reg_mr(user.pd, user.memory.data(), large, 0) && errno == ENOMEM);
    CHECK(!ibv_create_cq(user.context, 16000, nullptr, nullptr, 0) && errno == ENOMEM);
}

TEST(a_forked_child_leaves_the_card_alone)
{
    start({});
    Pair<RcUser> pair;
    const pid_t child = fork();
    if (child == 0) {
        step();
        const bool refused = ibv_destroy_qp(pair.b.qp) == EACCES;
        close(pair.b.context->cmd_fd);
        _exit(!refused);
    }
    int status = -1;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
    pair.a.post(IBV_WR_RDMA_WRITE, 0, 8);
    CHECK_EQ(pair.a.completion().status, IBV_WC_SUCCESS);
}

TEST(mlx5_carries_sends)
{
    for (const bool by_hand : {true, false})
        for (const std::string_view card : {"mlx5_0", "mlx5_ib"}) {
            start({.not_ready = 0.1, .by_hand = by_hand});
            Pair<RcUser> pair(card);
            const Counts before = counts();
            exchange_many(pair.a, pair.b);
            CHECK_EQ(counts().sends - before.sends, 3000U);
            CHECK_EQ(counts().send_completions - before.send_completions, 3000U / 8);
            CHECK_EQ(counts().blueflame_sends > before.blueflame_sends, card == "mlx5_0");
            CHECK_EQ(counts().commands, before.commands);
        }
}

TEST(mlx5_sees_doorbells_of_queue_pairs_that_share_a_register)
{
    start();
    RcUser user("mlx5_ib");
    for (int i = 0; i < 20; ++i) {
        user.make_queue_pair();
        user.connect(contact(user));
        user.post(IBV_WR_RDMA_WRITE, 0, 8);
    }
    for (int i = 0; i < 20; ++i)
        CHECK_EQ(user.completion().status, IBV_WC_SUCCESS);
}

TEST(mlx5_reads_and_writes)
{
    start();
    Pair<RcUser> pair;
    auto &[a, b] = pair;
    for (const std::uint32_t size : {0U, 7U, 150U, large}) {
        fill(b.bytes(0, size), size);
        a.post(IBV_WR_RDMA_READ, 0, size);
        const ibv_wc done = a.completion();
        CHECK(done.status == IBV_WC_SUCCESS && done.opcode == IBV_WC_RDMA_READ);
        CHECK(done.byte_len == size && holds(a.bytes(0, size), size));
        fill(a.bytes(0, size), size + 1);
        a.post(IBV_WR_RDMA_WRITE, 0, size, IBV_SEND_SIGNALED | (size < 200 ? IBV_SEND_INLINE : 0));
        CHECK(a.completion().opcode == IBV_WC_RDMA_WRITE && holds(b.bytes(0, size), size + 1));
    }
}

TEST(mlx5_lets_a_send_overtake_a_read_unless_fenced)
{
    start({.reorder = 1, .by_hand = true});
    for (const unsigned fence : {0U, unsigned{IBV_SEND_FENCE}}) {
        Pair<RcUser> pair;
        auto &[a, b] = pair;
        b.receive(0);
        fill(a.bytes(slot, 100), 1);
        a.post(IBV_WR_RDMA_READ, 0, 100);
        a.post(IBV_WR_SEND, slot, 100, IBV_SEND_SIGNALED | fence);
        CHECK(a.completion().wr_id == 0 && a.completion().wr_id == slot);
        CHECK_EQ(holds(a.bytes(0, 100), 1), !fence);
    }
}

TEST(mlx5_waits_for_a_buffer_and_flushes_all)
{
    start();
    Pair<RcUser> pair;
    auto &[a, b] = pair;
    for (std::uint64_t id = 0; id < 4; ++id)
        a.post(IBV_WR_SEND, id, 100, 0);
    step_often();
    CHECK(!a.poll() && !b.poll());
    b.receive(0);
    CHECK_EQ(b.completion().status, IBV_WC_SUCCESS);
    a.break_down();
    CHECK_EQ(a.async_event(), IBV_EVENT_QP_LAST_WQE_REACHED);
    a.post(IBV_WR_SEND, 4, 100, 0);
    for (std::uint64_t id = 1; id < 5; ++id) {
        const ibv_wc done = a.completion();
        CHECK(done.wr_id == id && done.status == IBV_WC_WR_FLUSH_ERR);
    }
    b.post(IBV_WR_SEND, 0, 100, 0);
    CHECK_EQ(b.completion().status, IBV_WC_RETRY_EXC_ERR);
}

TEST(mlx5_returns_a_half_filled_buffer)
{
    start();
    Pair<RcUser> pair;
    pair.b.receive(0, large);
    pair.a.post(IBV_WR_SEND, 0, large);
    step();
    pair.b.break_down();
    CHECK_EQ(pair.b.completion().status, IBV_WC_WR_FLUSH_ERR);
    CHECK_EQ(pair.a.completion().status, IBV_WC_RETRY_EXC_ERR);
}

TEST(mlx5_refuses_what_the_responder_does_not_allow)
{
    start();
    Pair<RcUser> wrong_key, past_the_end, too_long;
    ++wrong_key.a.peer.key;
    ++past_the_end.a.peer.memory;
    for (auto *pair : {&wrong_key, &past_the_end}) {
        pair->a.post(IBV_WR_RDMA_READ, large - 8, 8);
        CHECK_EQ(pair->a.completion().status, IBV_WC_REM_ACCESS_ERR);
        CHECK_EQ(pair->b.async_event(), IBV_EVENT_QP_ACCESS_ERR);
        CHECK_EQ(pair->b.async_event(), IBV_EVENT_QP_LAST_WQE_REACHED);
    }
    too_long.b.receive(0);
    too_long.a.post(IBV_WR_SEND, 0, slot + 1);
    CHECK_EQ(too_long.a.completion().status, IBV_WC_REM_INV_REQ_ERR);
    CHECK_EQ(too_long.b.completion().status, IBV_WC_LOC_LEN_ERR);
}

TEST(mlx5_notifies_once_for_each_arming)
{
    start();
    Pair<RcUser> pair;
    check_notification(pair);
}

TEST(mlx5_reports_bad_entries_and_doorbells)
{
    using Mistake = void (*)(Direct &);
    const std::pair<const char *, Mistake> mistakes[] = {
        {"no doorbell was rung", [](Direct &) {}},
        {"ahead of the doorbell record", [](Direct &d) { d.announce(0), d.ring(); }},
        {"send ring was overrun", [](Direct &d) { d.announce(d.queue.sq.wqe_cnt + 1), d.ring(); }},
        {"differs from the ring", [](Direct &d) { d.ring(64), d.data->addr ^= htobe64(1); }},
        {"carries the index 1",
         [](Direct &d) { d.control->opmod_idx_opcode |= htobe32(0x100), d.ring(); }},
        {"has a size of 48", [](Direct &d) { d.control->qpn_ds |= htobe32(1), d.ring(); }},
        {"length 0", [](Direct &d) { d.data->byte_count = 0, d.ring(); }},
        {"not registered", [](Direct &d) { d.data->lkey ^= 1, d.ring(); }},
        {"", [](Direct &d) { d.ring(64); }},
    };
    start(checked_by_hand);
    for (const auto &[report, make] : mistakes) {
        Pair<RcUser> pair;
        pair.b.receive(0);
        Direct direct(pair.a);
        make(direct);
        step();
        pair.a.break_down();
        const std::string violation = take_violation();
        CHECK_CONTAINS(violation, report);
        CHECK_EQ(violation.empty(), *report == '\0');
    }
}

TEST(mlx5_reports_bad_lists_and_consumer_indexes)
{
    start(checked_by_hand);
    Pair<RcUser> pair;
    mlx5dv_srq receives{};
    mlx5dv_cq completions{};
    mlx5dv_obj objects{};
    objects.srq = {pair.b.srq, &receives};
    objects.cq = {pair.a.cq, &completions};
    CHECK_EQ(mlx5dv_init_obj(&objects, MLX5DV_OBJ_SRQ | MLX5DV_OBJ_CQ), 0);

    completions.dbrec[0] = htobe32(2);
    pair.a.post(IBV_WR_RDMA_WRITE, 0, 8);
    step();
    pair.a.completion();
    CHECK_CONTAINS(take_violation(), "consumer index");

    pair.b.receive(0);
    static_cast<mlx5_wqe_srq_next_seg *>(receives.buf)->next_wqe_index = 0;
    pair.a.post(IBV_WR_SEND, 0, 8);
    step();
    CHECK_CONTAINS(take_violation(), "list is broken");
}

TEST(buffers_must_stay_registered)
{
    const auto send_into_lost_buffer = [](auto &pair, ibv_mr *&region, std::uint64_t shift) {
        ibv_mr *brief = ibv_reg_mr_iova2(pair.b.pd, region->addr, slot, pair.b.address(0) + shift,
                                         IBV_ACCESS_LOCAL_WRITE);
        std::swap(region, brief);
        pair.b.receive(0);
        std::swap(region, brief);
        CHECK_EQ(ibv_dereg_mr(brief), 0);
        pair.a.post(IBV_WR_SEND, 0, 100);
        CHECK_EQ(pair.b.completion().status, IBV_WC_LOC_PROT_ERR);
        CHECK_CONTAINS(take_violation(), "not registered");
    };
    start(checked_by_hand);
    Pair<RcUser> rc;
    Pair<SrdUser> srd;
    send_into_lost_buffer(rc, rc.b.region, 0);
    send_into_lost_buffer(srd, srd.b.shifted, User::iova_shift);
}

TEST(mlx5_reports_ends_that_disagree)
{
    start(checked_by_hand);
    for (const bool wrong_gid : {false, true}) {
        RcUser a("mlx5_0"), b("mlx5_1");
        Contact told = contact(b);
        if (wrong_gid)
            told.gid = contact(a).gid;
        a.connect(told, wrong_gid ? 5 : 6);
        b.connect(contact(a));
        a.post(IBV_WR_RDMA_WRITE, 0, 8);
        CHECK_EQ(a.completion().status, IBV_WC_RETRY_EXC_ERR);
        CHECK_CONTAINS(take_violation(), wrong_gid ? "addresses" : "sequence number");
    }
}

TEST(overrun_completion_queues_are_reported)
{
    const auto overrun = [](auto &pair) {
        for (int i = 0; i < 9; ++i) {
            CHECK_EQ(take_violation(), "");
            pair.a.post(IBV_WR_RDMA_READ, 0, 8);
            step();
        }
        CHECK_CONTAINS(take_violation(), "8 entries was overrun");
    };
    start(checked_by_hand);
    Pair<RcUser> rc("mlx5_0", 7);
    Pair<SrdUser> srd("efa_0", 8);
    overrun(rc);
    overrun(srd);
}

TEST(cards_can_be_paused_and_cut_off)
{
    start({.paused = true});
    Pair<RcUser> rc;
    Pair<SrdUser> srd;
    rc.a.post(IBV_WR_RDMA_READ, 0, 8);
    srd.a.post(IBV_WR_RDMA_READ, 0, 8);
    step_often();
    CHECK(!rc.a.poll() && !srd.a.poll());
    set({.cut = true});
    CHECK_EQ(rc.a.completion().status, IBV_WC_RETRY_EXC_ERR);
    CHECK_EQ(srd.a.completion().vendor_err, 13U);
}

TEST(efa_delivers_once_in_any_order)
{
    start({.reorder = 0.3, .not_ready = 0.1, .by_hand = true});
    Pair<SrdUser> pair;
    auto &[a, b] = pair;
    constexpr std::uint32_t burst = 50;
    for (std::uint64_t id = 0; id < User::depth; ++id)
        b.receive(id);
    unsigned refusals = 0, inversions = 0;
    for (std::uint32_t round = 0; round < 40; ++round) {
        for (std::uint32_t size = 0; size < burst; ++size) {
            fill(a.bytes(std::size_t{size} * slot, size), round + size);
            a.post(IBV_WR_SEND, std::uint64_t{size} * slot, size);
        }
        for (std::uint32_t left = burst; left > 0;) {
            const ibv_wc done = a.completion();
            CHECK(done.vendor_err == 0 || done.vendor_err == 10);
            if (done.vendor_err == 0)
                --left;
            else
                a.post(IBV_WR_SEND, done.wr_id, static_cast<std::uint32_t>(done.wr_id / slot));
            refusals += done.vendor_err != 0;
        }
        std::uint64_t seen = 0;
        while (const auto got = b.poll()) {
            CHECK(got->src_qp == a.qp->qp_num && got->slid != 0xffff);
            CHECK(holds(b.bytes(got->wr_id * slot, got->byte_len), round + got->byte_len));
            inversions += seen >> got->byte_len != 0;
            seen += std::uint64_t{1} << got->byte_len;
            b.receive(got->wr_id);
        }
        CHECK_EQ(seen, (std::uint64_t{1} << burst) - 1);
    }
    CHECK(refusals > 0 && inversions > refusals);
}

TEST(efa_says_why_it_failed)
{
    start();
    SrdUser a("efa_0"), b("efa_1");
    const auto outcome = [&](ibv_wr_opcode opcode) {
        a.post(opcode, 0, 100);
        return a.completion().vendor_err;
    };
    a.connect(contact(b));
    CHECK_EQ(outcome(IBV_WR_SEND), 10U);
    b.receive(0);
    CHECK(outcome(IBV_WR_SEND) == 0 && b.completion().slid == 0xffff);
    CHECK_EQ(outcome(IBV_WR_RDMA_READ), 14U);
    b.connect(contact(a));
    CHECK_EQ(outcome(IBV_WR_RDMA_READ), 0U);
    ++a.peer.key;
    CHECK_EQ(outcome(IBV_WR_RDMA_READ), 7U);
    ++a.peer_qkey;
    CHECK_EQ(outcome(IBV_WR_SEND), 9U);
    --a.peer_qkey;
    ++a.peer.number;
    CHECK_EQ(outcome(IBV_WR_SEND), 9U);
    for (int restart = 0; restart < 2; ++restart)
        CHECK_EQ(SrdUser("efa_1").qp->qp_num, a.peer.number);
}

TEST(efa_reads_and_writes_if_libefa_can)
{
    start({.reorder = 0.5});
    Pair<SrdUser> pair;
    auto &[a, b] = pair;
    fill(b.memory, 1);
    a.post(IBV_WR_RDMA_READ, 0, large);
    CHECK(a.completion().status == IBV_WC_SUCCESS && holds(a.memory, 1));
    if (!a.can_write)
        return;
    fill(a.memory, 2);
    a.post(IBV_WR_RDMA_WRITE, 0, large);
    CHECK(a.completion().opcode == IBV_WC_RDMA_WRITE && holds(b.memory, 2));
}

TEST(efa_notifies_once_for_each_arming)
{
    start();
    Pair<SrdUser> pair;
    check_notification(pair);
}

ROLE(mlx5_child) { serve_parent<RcUser>("mlx5_1"); }
ROLE(efa_child) { serve_parent<SrdUser>("efa_1"); }

TEST(cards_outlast_a_stop_but_not_a_kill)
{
    CHECK_EQ(use_child<RcUser>("mlx5_child").status, IBV_WC_RETRY_EXC_ERR);
    CHECK_EQ(use_child<SrdUser>("efa_child").vendor_err, 9U);
}

} // namespace weft::nic
