// SPDX-License-Identifier: BSD-3-Clause
// One member's buffers for one collective operation, and what must come of it.
#pragma once

#include "support/test.hpp"

#include <weft/collective.hpp>

#include <vector>

namespace weft::test {

inline constexpr weft_collective_kind all_collectives[] = {
    WEFT_BARRIER,   WEFT_BROADCAST, WEFT_REDUCE,   WEFT_ALLREDUCE,     WEFT_GATHER,
    WEFT_ALLGATHER, WEFT_SCATTER,   WEFT_ALLTOALL, WEFT_REDUCE_SCATTER};

/// Its elements are 32-bit numbers, which reductions add.
class Trial {
public:
    struct Shape {
        weft_collective_kind kind;
        std::size_t count = 0;
        std::size_t root = 0;
        bool in_place = false; ///< Where the operation has that form.
    };

    Trial(const Shape &shape, std::size_t rank, std::size_t size)
        : shape_(shape), rank_(rank), size_(size)
    {
        const bool is_root = rank == shape.root;
        const auto blocks =
            [&](std::initializer_list<weft_collective_kind> of_all,
                std::initializer_list<weft_collective_kind> on_root) -> std::size_t {
            if (shape.kind == WEFT_BARRIER || (!is_root && std::ranges::count(on_root, shape.kind)))
                return 0;
            return std::ranges::count(of_all, shape.kind) ? size : 1;
        };
        input_count_ = shape.count * blocks({WEFT_SCATTER, WEFT_ALLTOALL, WEFT_REDUCE_SCATTER},
                                            {WEFT_BROADCAST, WEFT_SCATTER});
        result_count_ = shape.count * blocks({WEFT_GATHER, WEFT_ALLGATHER, WEFT_ALLTOALL},
                                             {WEFT_REDUCE, WEFT_GATHER});
        if (shape.in_place && shape.kind < WEFT_ALLTOALL && input_count_ != 0 &&
            result_count_ != 0) {
            input_at_ = input_count_ < result_count_ ? rank * shape.count : 0;
            result_at_ = result_count_ < input_count_ ? rank * shape.count : 0;
        } else {
            result_at_ = input_count_ + 1;
        }
        memory_ = before();
    }

    weft_collective_op op()
    {
        return {.input = input_count_ != 0 ? &memory_[input_at_] : nullptr,
                .result = result_count_ != 0 ? &memory_[result_at_] : nullptr,
                .count = shape_.count,
                .root = shape_.root,
                .context = this,
                .cq = nullptr,
                .kind = static_cast<std::uint16_t>(shape_.kind),
                .type = WEFT_UINT32,
                .op = WEFT_OP_SUM,
                .flags = 0};
    }

    Posted post(const Group &group)
    {
        const weft_collective_op described = op();
        return {weft_collective(group.handle(), &described)};
    }

    /// The result must be right, and nothing else changed.
    void check() const
    {
        std::vector<std::uint32_t> wanted = before();
        for (std::size_t at = 0; at < result_count_; ++at)
            wanted[result_at_ + at] = expected(at);
        const bool right = memory_ == wanted;
        require(right, right ? ""
                             : "kind " + show(shape_.kind) + " of " + show(shape_.count) +
                                   " with root " + show(shape_.root) + " is wrong on rank " +
                                   show(rank_) + " of " + show(size_));
    }

    /// For the completion of whichever trial it names.
    static void check(const Runtime &runtime, const Completion &done)
    {
        require(done.ok(), done.ok() ? "" : runtime.explain(done));
        const auto &trial = *static_cast<const Trial *>(done.context);
        CHECK(done.flags == WEFT_COLLECTIVE &&
              done.length == trial.result_count_ * sizeof(std::uint32_t));
        trial.check();
    }

private:
    std::uint32_t input_of(std::size_t rank, std::size_t at) const
    {
        return static_cast<std::uint32_t>((rank + 1) * (2 * at + 1) * 0x9e3779b1 + at +
                                          shape_.count);
    }

    std::uint32_t sum(std::size_t at) const
    {
        return static_cast<std::uint32_t>(size_ * (size_ + 1) / 2 * (2 * at + 1) * 0x9e3779b1 +
                                          size_ * (at + shape_.count));
    }

    std::uint32_t expected(std::size_t at) const
    {
        const std::size_t count = shape_.count;
        switch (shape_.kind) {
        case WEFT_BROADCAST:
            return input_of(shape_.root, at);
        case WEFT_GATHER:
        case WEFT_ALLGATHER:
            return input_of(at / count, at % count);
        case WEFT_SCATTER:
            return input_of(shape_.root, rank_ * count + at);
        case WEFT_ALLTOALL:
            return input_of(at / count, rank_ * count + at % count);
        case WEFT_REDUCE_SCATTER:
            return sum(rank_ * count + at);
        default:
            return sum(at);
        }
    }

    std::vector<std::uint32_t> before() const
    {
        std::vector<std::uint32_t> memory(input_count_ + result_count_ + 2, 0xa5a5a5a5);
        for (std::size_t at = 0; at < input_count_; ++at)
            memory[input_at_ + at] = input_of(rank_, at);
        return memory;
    }

    Shape shape_;
    std::size_t rank_;
    std::size_t size_;
    std::size_t input_count_;
    std::size_t result_count_;
    std::size_t input_at_ = 0;
    std::size_t result_at_ = 0;
    std::vector<std::uint32_t> memory_;
};

} // namespace weft::test
