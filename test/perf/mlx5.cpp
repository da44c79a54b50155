// SPDX-License-Identifier: BSD-3-Clause
// What posting and completing one small message costs the CPU, in the mlx5 driver and in libmlx5.
// The queues are plain memory from the card's model, which is stopped: the loop itself writes the
// one completion of each burst, in the same way for both.
#include "common/rdma/rc_queues.hpp"
#include "common/rdma/rc_states.hpp"
#include "mlx5/queues.hpp"
#include "nic/nic.hpp"
#include "verbs/queues.hpp"

#include <benchmark/benchmark.h>
#include <infiniband/mlx5dv.h>

#include <cstdlib>
#include <cstring>
#include <stdexcept>

using namespace weft;

namespace {

/// An 8-byte message in its frame.
constexpr std::uint32_t packet_length = 20;
constexpr std::size_t longest_burst = 16;

template <typename T>
T must(Result<T> result)
{
    if (!result)
        throw std::runtime_error(result.error().message);
    return std::move(*result);
}

rdma::Card open_card()
{
    nic::set({.by_hand = true, .survive_violations = true});
    Devargs none;
    const rdma::Config config(none);
    return std::move(
        must(rdma::Card::open(config, {"any", [](ibv_context *) { return true; }}, {}, -1))
            .front());
}

class Bench {
public:
    explicit Bench(rdma::MakeQueues make) : queues(must(make(card_, shared)))
    {
        ibv_qp_init_attr request{};
        request.qp_type = IBV_QPT_RC;
        request.send_cq = request.recv_cq = shared.completions.queue.get();
        request.srq = shared.receives.get();
        request.cap = {rdma::max_depth, 0, 1, 0, rdma::longest_inline};
        sender = queues->create(card_.domain.get(), request);
        mlx5dv_obj object{};
        object.cq = {shared.completions.queue.get(), &ring_};
        mlx5dv_init_obj(&object, MLX5DV_OBJ_CQ);
    }

    /// `send_one` posts a work to the failed queue pair. The model's answer, but for its status,
    /// is the pattern for all later ones.
    void learn_completion(auto &&send_one)
    {
        // libmlx5 takes no work before the queue pair has been ready to send.
        if (rdma::connect_qp_to_itself(card_, sender->pair.get(), 0) != 0 ||
            rdma::move_qp(sender->pair.get(), IBV_QPS_ERR) != 0)
            throw std::runtime_error("the model refused to connect the queue pair");
        send_one();
        nic::step();
        nic::set({.paused = true, .by_hand = true, .survive_violations = true});
        pattern_ = *static_cast<mlx5_cqe64 *>(ring_.buf);
    }

    void complete(std::size_t works)
    {
        posted_ += works;
        auto &entry = static_cast<mlx5_cqe64 *>(ring_.buf)[written_ & (ring_.cqe_cnt - 1)];
        entry.srqn_uidx = pattern_.srqn_uidx;
        entry.sop_drop_qpn = pattern_.sop_drop_qpn;
        entry.wqe_counter = htobe16(static_cast<std::uint16_t>(posted_ - 1));
        entry.op_own = (written_++ & ring_.cqe_cnt) != 0 ? MLX5_CQE_OWNER_MASK : 0;
    }

private:
    rdma::Card card_ = open_card();
    mlx5dv_cq ring_{};
    mlx5_cqe64 pattern_{};
    std::size_t posted_ = 1;
    std::size_t written_ = 1;

public:
    rdma::SharedQueues shared = must(rdma::SharedQueues::open(card_, 255, 8, {}));
    std::unique_ptr<rdma::Queues> queues;
    std::unique_ptr<rdma::SendQueue> sender;
    std::array<std::byte, packet_length> packet{};
};

/// `post` takes the size of a burst, and `poll` returns how many completed well.
void measure(benchmark::State &state, Bench &bench, auto &&post, auto &&poll)
{
    bench.learn_completion([&] { post(1); });
    poll();
    const auto burst = static_cast<std::size_t>(state.range(0));
    while (state.KeepRunningBatch(state.range(0))) {
        post(burst);
        bench.complete(burst);
        if (poll() != 1)
            return state.SkipWithError("the burst did not complete");
    }
}

void weft_mlx5(benchmark::State &state)
{
    Bench bench(mlx5::make_queues);
    const auto post = [&](std::size_t count) {
        std::array<rdma::WorkRequest, longest_burst> works;
        for (std::size_t at = 0; at < count; ++at)
            works[at] = {rdma::WorkRequest::Kind::send,
                         at + 1 == count,
                         true,
                         packet_length,
                         reinterpret_cast<std::uintptr_t>(bench.packet.data()),
                         0,
                         0,
                         0};
        bench.sender->post(std::span(works).first(count));
    };
    measure(state, bench, post, [&] {
        std::array<rdma::WorkCompletion, rdma::max_burst> done;
        return bench.queues->poll(done) == 1 && done[0].status == IBV_WC_SUCCESS ? 1 : 0;
    });
}

/// At its best: the requests are built beforehand, and it takes no lock.
void libmlx5(benchmark::State &state)
{
    Bench bench(verbs::make_queues);
    ibv_sge bytes{reinterpret_cast<std::uintptr_t>(bench.packet.data()), packet_length, 0};
    std::array<ibv_send_wr, longest_burst> requests{};
    for (ibv_send_wr &request : requests) {
        const bool last = &request == &requests.back();
        request.next = last ? nullptr : &request + 1;
        request.sg_list = &bytes;
        request.num_sge = 1;
        request.opcode = IBV_WR_SEND;
        request.send_flags = last ? IBV_SEND_INLINE | IBV_SEND_SIGNALED : IBV_SEND_INLINE;
    }
    const auto post = [&](std::size_t count) {
        ibv_send_wr *refused = nullptr;
        ibv_send_wr *first = &requests[longest_burst - count];
        if (const int code = ibv_post_send(bench.sender->pair.get(), first, &refused))
            state.SkipWithError(std::strerror(code));
    };
    measure(state, bench, post, [&] {
        std::array<ibv_wc, rdma::max_burst> done;
        const int count =
            ibv_poll_cq(bench.shared.completions.queue.get(), done.size(), done.data());
        return count == 1 && done[0].status == IBV_WC_SUCCESS ? 1 : 0;
    });
}

BENCHMARK(weft_mlx5)->Arg(1)->Arg(longest_burst);
BENCHMARK(libmlx5)->Arg(1)->Arg(longest_burst);

} // namespace

int main(int argc, char **argv)
{
    setenv("MLX5_SINGLE_THREADED", "1", 1);
    nic::install({{.kind = nic::Kind::mlx5, .name = "mlx5_0"}});
    benchmark::Initialize(&argc, argv);
    return benchmark::RunSpecifiedBenchmarks() != 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
