// SPDX-License-Identifier: BSD-3-Clause
// The parts of an mlx5 card. Its rings and doorbell records lie in the process's memory, and only
// its registers on the card.
#pragma once

#include "nic/kernel.hpp"

#include <infiniband/mlx5dv.h>
#include <linux/if_ether.h>
#include <rdma/mlx5-abi.h>

namespace weft::nic::mlx5 {

constexpr unsigned largest_entry = 1024;
constexpr unsigned longest_queue = 1 << 15;
constexpr unsigned most_segments = 30;
constexpr unsigned most_reads = 16;
constexpr unsigned register_bytes = 512; ///< Two halves, which take turns.
constexpr std::uint32_t largest_message = 1 << 30;

class Completions;
class Connection;

/// A page of registers (UAR), which queues share.
class Registers : public Unit {
public:
    Registers(Context &owner, bool blueflame);

    void attach(Connection &sender);
    void detach(Connection &sender);
    /// Has queue pairs fetch what their doorbells announce.
    Activity work() override;
    bool is_local() const override { return true; }
    /// Passes on what was written to the register that arms completion queues.
    void collect_arming();

    const CardMemory page;
    std::vector<Completions *> completion_queues;

private:
    using Words = std::array<std::uint64_t, register_bytes / 2 / 8>;

    std::uint64_t *half(unsigned index) const;
    Words take(unsigned index, std::size_t first_word = 0);
    void compare(const Words &written, const Connection &sender) const;

    unsigned halves_;
    std::vector<Connection *> senders_;
};

class Completions : public CompletionQueue {
public:
    Completions(Context &owner, const ib_uverbs_create_cq &core, const mlx5_ib_create_cq &request);
    ~Completions() override;

    /// Sets the owner bit itself.
    void push(mlx5_cqe64 entry, bool solicited = false);
    /// `doorbell` is the value written to the register, unless another queue's has replaced it.
    void arm(std::optional<std::uint32_t> doorbell);
    Activity work() override;

    const std::uint32_t number;

private:
    std::uint32_t unconsumed();

    std::shared_ptr<Registers> registers_;
    Address ring_, record_;
    std::uint32_t size_;
    std::uint32_t produced_ = 0, consumed_ = 0, after_last_solicited_ = 0;
    std::uint32_t arm_record_ = unwritten;
    std::optional<std::uint32_t> armed_, fired_sequence_;
};

/// A shared receive queue: a list linked through the ring.
class Receives : public Object {
public:
    struct Buffer {
        std::uint16_t index;
        Segment segment;
    };

    Receives(Context &owner, const ib_uverbs_create_srq &core, const mlx5_ib_create_srq &request);

    std::optional<Buffer> take();
    void release(const Buffer &buffer) { in_use_[buffer.index] = false; }

    const std::shared_ptr<Domain> domain;

private:
    Address ring_, record_;
    std::uint32_t stride_;
    std::vector<bool> in_use_;
    std::uint16_t next_ = 0, taken_ = 0;
};

/// An entry of a send ring.
struct Work {
    std::uint16_t blocks() const
    {
        return static_cast<std::uint16_t>((bytes.size() + MLX5_SEND_WQE_BB - 1) / MLX5_SEND_WQE_BB);
    }
    bool is_read() const { return opcode == MLX5_OPCODE_RDMA_READ; }

    std::vector<std::byte> bytes;
    std::uint16_t index = 0;
    std::uint8_t opcode = 0, flags = 0;
    Segment local, remote;
    std::size_t inline_at = 0; ///< Where in `bytes` the payload is, if it is there.

    /// What a request to bind the window `remote.key` to `local` gives it.
    struct {
        std::uint8_t variant;
        unsigned rights;
    } window{};

    std::uint32_t moved = 0;
    std::optional<std::uint8_t> syndrome; ///< Set when it has ended; 0 is success.
    std::optional<Clock::time_point> give_up_at;
    unsigned times_not_ready = 0;
    bool may_be_overtaken = false;
    std::array<std::byte, 32> for_completion{}; ///< What a small read brings, if scattered there.
};

/// Decodes `work.bytes`. Returns what is wrong with them, or nothing.
std::string decode(Work &work, std::uint32_t queue_pair);

/// A reliable connected queue pair.
class Connection : public QueuePair {
public:
    Connection(Context &owner, const ib_uverbs_create_qp &core, const mlx5_ib_create_qp &request);
    ~Connection() override;

    using QueuePair::number;
    using QueuePair::violation;

    /// Reads the entries up to the doorbell record, and returns how many there were.
    unsigned fetch();
    std::uint16_t fetched() const { return fetched_; }
    const Work &newest() const { return works_.back(); }

    Activity work() override;
    void audit() override;
    bool is_local() const override { return path_.dest_qp_num == number; }

private:
    std::span<const Transition> transitions() const override;
    void apply(const ib_uverbs_modify_qp &request, ibv_qp_state next) override;
    void check_route(const ib_uverbs_modify_qp &request) const;
    std::uint16_t announced() const;
    std::vector<std::byte> read_entry(std::uint16_t index) const;

    Work &next_to_run();
    /// False if it has to wait.
    bool advance(Work &work, std::uint32_t &budget);
    void bind_window(Work &work);
    Connection *reach_peer(Work &work);
    bool is_routed_to(const Connection &peer) const;
    std::string disagreement_with(const Connection &peer) const;
    bool claim_buffer(Work &work, Connection &peer);
    std::optional<Address> remote_memory(Work &work, Connection &peer);
    void move(Work &work, Address local, Connection &peer, Address remote, std::uint32_t size);
    void count(const Work &work) const;

    mlx5_cqe64 completion(std::uint8_t type, std::uint16_t index, std::uint8_t syndrome) const;
    void complete(const Work &work);
    void complete_receive(std::uint8_t syndrome, const Work *sent = nullptr,
                          const Connection *sender = nullptr);
    void break_down();
    void flush();

    std::shared_ptr<Registers> registers_;
    std::shared_ptr<Completions> send_completions_, receive_completions_;
    std::shared_ptr<Receives> receives_;
    Address ring_, record_;
    std::uint32_t ring_blocks_, user_index_;
    bool scatters_receives_, scatters_reads_;

    struct {
        ib_uverbs_qp_dest dest;
        std::uint32_t dest_qp_num, rq_psn;
        std::uint8_t path_mtu, max_dest_rd_atomic;
    } path_{}; // As given for RTR.
    struct {
        std::uint32_t sq_psn;
        std::uint8_t max_rd_atomic, timeout, retry_cnt, rnr_retry;
    } sending_{}; // As given for RTS.
    unsigned rights_ = 0;
    bool agreed_ = false, drained_ = false;

    std::deque<Work> works_;
    std::uint16_t fetched_ = 0;
    std::uint16_t released_ = 0; // Completions have given back the blocks before it.
    std::optional<std::uint16_t> unrung_at_audit_;
    std::optional<Receives::Buffer> filling_;
};

} // namespace weft::nic::mlx5
