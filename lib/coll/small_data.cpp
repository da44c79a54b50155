// SPDX-License-Identifier: BSD-3-Clause
// The plans that spend bytes to save rounds.
#include "coll/planner.hpp"

namespace weft::coll {

void Planner::reduce_small()
{
    std::byte *scratch = take_scratch(total_, total_);
    const bool is_wanted_whole = call_.result_length == total_;
    recursive_doubling(input_, is_wanted_whole ? result_ : scratch, total_);
    if (call_.kind == WEFT_REDUCE_SCATTER)
        add_copy(result_, scratch + offset(rank_), block_);
}

void Planner::or_allreduce()
{
    const weft_collective_kind kind = call_.kind;
    const bool is_matrix = kind == WEFT_ALLTOALL;
    const std::size_t length = is_matrix ? total_ * size_ : total_;
    std::byte *table = take_scratch(length, length);
    plan_.reduction = find_reduction(WEFT_OP_OR, WEFT_UINT8);
    add({.kind = clear, .to = table, .length = length});
    if (kind != WEFT_BROADCAST && kind != WEFT_SCATTER)
        add_copy(table + length / size_ * rank_, input_, length / size_);
    else if (is_root_)
        add_copy(table, input_, length);
    recursive_doubling(table, table, length);
    if (is_matrix || kind == WEFT_SCATTER)
        add_copy(result_, table + offset(rank_), block_, is_matrix ? size_ : 1,
                 static_cast<std::ptrdiff_t>(block_), static_cast<std::ptrdiff_t>(total_));
    else
        add_copy(result_, table, call_.result_length);
}

void Planner::alltoall_bruck()
{
    std::byte *by_distance = begin(2 * total_);
    std::byte *out = by_distance + total_;
    std::byte *in = out + size_ / 2 * block_;
    add_copy(by_distance, input_ + offset(rank_), total_ - offset(rank_));
    add_copy(by_distance + total_ - offset(rank_), input_, offset(rank_));
    for (std::size_t bit = 1; bit < size_; bit *= 2) {
        const std::size_t run = bit * block_;
        const std::size_t runs = size_ / (2 * bit);
        const std::size_t rest = std::max(total_ - 2 * run * runs, run) - run;
        std::byte *last = rest != 0 ? by_distance + total_ - rest : nullptr;
        const auto stride = static_cast<std::ptrdiff_t>(run);
        add_copy(out, by_distance + run, run, runs, stride, 2 * stride);
        add_copy(out + run * runs, last, rest);
        add_send(ahead(rank_, static_cast<Rank>(bit)), out, run * runs + rest);
        add_receive(behind(rank_, static_cast<Rank>(bit)), in, run * runs + rest);
        add({wait});
        add_copy(by_distance + run, in, run, runs, 2 * stride, stride);
        add_copy(last, in + run * runs, rest);
    }
    const auto forwards = static_cast<std::ptrdiff_t>(block_);
    add_copy(result_ + offset(rank_), by_distance, block_, rank_ + 1, -forwards, forwards);
    add_copy(result_ + total_ - block_, by_distance + offset(rank_ + 1), block_, size_ - 1 - rank_,
             -forwards, forwards);
}

} // namespace weft::coll
