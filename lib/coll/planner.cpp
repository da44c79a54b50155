// SPDX-License-Identifier: BSD-3-Clause
#include "coll/planner.hpp"

#include <bit>
#include <cstring>

namespace weft::coll {
namespace {

// Up to these sizes, fewer rounds are worth more bytes. Members must agree on them.
constexpr std::size_t most_reduced_at_once = 8 << 10;
constexpr std::size_t most_merged_at_once = 1 << 10;
constexpr std::size_t largest_relayed_block = 256;

/// Without counts the buffer has one block, so all are 0.
void find_offsets(std::vector<std::size_t> &offsets, std::span<const std::size_t> counts, Rank size,
                  std::size_t element)
{
    offsets.assign(std::size_t{size} + 1, 0);
    for (std::size_t rank = 0; rank < counts.size(); ++rank)
        offsets[rank + 1] = offsets[rank] + counts[rank] * element;
}

} // namespace

std::vector<Rank> partners_of(RankAndSize place)
{
    std::vector<Rank> partners;
    const Rank paired = std::bit_floor(place.size);
    if ((place.rank ^ paired) < place.size)
        partners.push_back(place.rank ^ paired);
    for (Rank distance = 1; place.rank < paired && distance < paired; distance *= 2)
        partners.push_back(place.rank ^ distance);
    return partners;
}

void Plan::make(const Call &call, RankAndSize place)
{
    steps.clear();
    reduction = call.reduction;
    balance.reset();
    Planner(*this, call, place).make();
}

void Step::move_bytes() const
{
    if (kind == Kind::clear)
        std::memset(to, 0, length);
    else
        for (std::ptrdiff_t at = 0; at < static_cast<std::ptrdiff_t>(repeats); ++at)
            std::memcpy(to + at * to_stride, from + at * from_stride, length);
}

Planner::Planner(Plan &plan, const Call &call, RankAndSize place)
    : plan_(plan), call_(call), rank_(place.rank), size_(place.size),
      is_root_(call.root == place.rank), block_(call.block()),
      input_(const_cast<std::byte *>(call.input)), result_(call.result)
{
    // A broadcast and a reduction cut their one block into a part for each member.
    const bool one_block =
        call.kind == WEFT_BROADCAST || call.kind == WEFT_REDUCE || call.kind == WEFT_ALLREDUCE;
    elements_ = one_block ? call.count : call.count * size_;
    total_ = elements_ * call.element;
    if (!call.is_uneven || call.concerns_only_root())
        return;
    find_offsets(plan.input_offsets, call.input_counts, size_, call.element);
    find_offsets(plan.result_offsets, call.result_counts, size_, call.element);
    offsets_ = call.kind == WEFT_ALLGATHER ? plan.result_offsets : plan.input_offsets;
    total_ = offsets_.back();
}

void Planner::make()
{
    if (call_.concerns_only_root())
        return exchange_with_root();
    // Members cannot choose by the size of uneven data, since they may not agree on it.
    if (call_.is_uneven && call_.kind == WEFT_REDUCE_SCATTER && size_ > 1)
        return reduce_large();
    if (call_.is_uneven)
        return call_.kind == WEFT_ALLGATHER ? allgather() : exchange();
    if (block_ == 0 || size_ == 1) {
        begin(0);
        return add_copy(result_, input_, block_);
    }
    if (call_.reduction)
        return total_ <= most_reduced_at_once || call_.partners_only ? reduce_small()
                                                                     : reduce_large();
    if (total_ <= most_merged_at_once / (call_.kind == WEFT_ALLTOALL ? size_ : 1))
        return or_allreduce();
    switch (call_.kind) {
    case WEFT_BROADCAST:
        return broadcast();
    case WEFT_GATHER:
        return gather();
    case WEFT_SCATTER:
        return scatter();
    case WEFT_ALLGATHER:
        return allgather();
    default:
        return block_ <= largest_relayed_block && size_ > 3 ? alltoall_bruck() : exchange();
    }
}

std::byte *Planner::take_scratch(std::size_t heard, std::size_t length)
{
    const std::size_t inbox_size = std::max(heard, min_recv_scratch);
    if (plan_.scratch_size < inbox_size + length) {
        plan_.scratch = std::make_unique_for_overwrite<std::byte[]>(inbox_size + length);
        plan_.scratch_size = inbox_size + length;
    }
    return plan_.scratch.get() + inbox_size;
}

void Planner::recursive_doubling(const std::byte *own, std::byte *all, std::size_t length)
{
    std::byte *inbox = plan_.scratch.get();
    const auto receive_from = [&](Rank other, std::size_t expected) {
        add({.kind = receive, .into_inbox = true, .rank = other, .to = inbox, .length = expected});
        add({wait});
    };
    const auto swap_with = [&](Rank other, std::size_t offered, std::size_t expected) {
        add_send(other, own, offered);
        receive_from(other, expected);
    };
    const auto take_in = [&](Rank other) {
        const std::byte *left = rank_ < other ? own : inbox;
        const std::byte *right = rank_ < other ? inbox : own;
        if (length != 0)
            add({.kind = reduce, .to = all, .from = left, .with = right, .length = length});
        own = all;
    };
    // Those beyond a power of two go through a partner. That one speaks first too: a member
    // that has left the group answers what it hears, and nothing else.
    const Rank paired = std::bit_floor(size_);
    const Rank partner = rank_ ^ paired;
    if (rank_ >= paired) {
        swap_with(partner, length, 0);
        receive_from(partner, length);
        add_copy(all, inbox, length);
    } else {
        if (partner < size_) {
            swap_with(partner, 0, length);
            take_in(partner);
        }
        for (Rank distance = 1; distance < paired; distance *= 2) {
            swap_with(rank_ ^ distance, length, length);
            take_in(rank_ ^ distance);
        }
        if (partner < size_) {
            add_send(partner, all, length);
            add({wait});
        }
    }
    add({verdict});
}

std::byte *Planner::begin(std::size_t length)
{
    std::byte *scratch = take_scratch(0, length);
    if (!call_.is_uneven) {
        recursive_doubling(nullptr, nullptr, 0);
        return scratch;
    }
    static_assert(sizeof(CountBalance) <= min_recv_scratch);
    plan_.reduction = find_reduction(WEFT_OP_SUM, WEFT_UINT64);
    plan_.balance = CountBalance::of(call_, {rank_, size_});
    auto *balance = reinterpret_cast<std::byte *>(&*plan_.balance);
    recursive_doubling(balance, balance, sizeof(CountBalance));
    return scratch;
}

void Planner::add_copy(std::byte *to, const std::byte *from, std::size_t length,
                       std::size_t repeats, std::ptrdiff_t to_stride, std::ptrdiff_t from_stride)
{
    if (to != from && length != 0 && repeats != 0)
        add({copy, false, 0, to, from, nullptr, length, repeats, to_stride, from_stride});
}

void Planner::send_blocks(Rank to, Area from, Blocks blocks)
{
    for_pieces(blocks, [&](auto start, auto length) { add_send(to, at(from, start), length); });
}

void Planner::receive_blocks(Rank from, Area to, Blocks blocks)
{
    for_pieces(blocks, [&](auto start, auto length) { add_receive(from, at(to, start), length); });
}

} // namespace weft::coll
