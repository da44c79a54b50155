// SPDX-License-Identifier: BSD-3-Clause
// The plans that move the fewest bytes.
#include "coll/planner.hpp"
#include "runtime/segments.hpp"

#include <bit>

namespace weft::coll {
namespace {

/// Up to here, a broadcast's fewer rounds are worth more bytes. Members must agree on it.
constexpr std::size_t max_tree_broadcast = 32 << 10;

/// Members that an all-to-all exchanges with at a time.
constexpr Rank exchange_window = 16;

} // namespace

void Planner::exchange()
{
    const bool is_even = !call_.is_uneven;
    const auto input_for = [&](Rank other) {
        return Bytes(input_ + offset(other),
                     is_even ? block_ : call_.count_to(other) * call_.element);
    };
    const auto result_of = [&](Rank other) {
        return result_ + (is_even ? offset(other) : plan_.result_offsets[other]);
    };
    begin(0);
    for (Rank distance = 1; distance < size_; ++distance) {
        const Rank source = behind(rank_, distance);
        const Rank target = ahead(rank_, distance);
        if (const std::size_t length = is_even ? block_ : call_.count_from(source) * call_.element)
            add_receive(source, result_of(source), length);
        if (const Bytes block = input_for(target); !block.empty())
            add_send(target, block.data(), block.size());
        if (distance % exchange_window == 0)
            add({wait});
    }
    add_copy(result_of(rank_), input_for(rank_).data(), input_for(rank_).size());
}

void Planner::exchange_with_root()
{
    begin(0);
    if (block_ == 0)
        return;
    if (call_.kind == WEFT_GATHER)
        add_send(call_.root, input_, block_);
    else
        add_receive(call_.root, result_, block_);
}

void Planner::reduce_scatter_halving(Area work)
{
    Area source{input_};
    for (Rank held = size_; held > 1;) {
        const Rank passed = held / 2;
        const Rank kept = held - passed;
        for_pieces({rank_, passed}, [&](std::size_t start, std::size_t length) {
            add({.kind = receive_reduced,
                 .rank = behind(rank_, kept),
                 .to = at(work, start),
                 .from = at(source, start),
                 .length = length});
        });
        send_blocks(ahead(rank_, kept), source, {ahead(rank_, kept), passed});
        add({wait});
        for_pieces({ahead(rank_, passed), kept - passed}, [&](auto start, auto length) {
            add_copy(at(work, start), at(source, start), length);
        });
        source = work;
        held = kept;
    }
}

void Planner::allgather_doubling(Area all, Rank informed)
{
    for (int round = static_cast<int>(std::bit_width(size_ - 1)) - 1; round >= 0; --round) {
        const Rank wanted = ((size_ - 1) >> round) + 1;
        const Rank held = wanted - wanted / 2;
        if (rank_ != informed)
            receive_blocks(ahead(rank_, held), all, {ahead(rank_, held), wanted / 2});
        if (behind(rank_, held) != informed)
            send_blocks(behind(rank_, held), all, {rank_, wanted / 2});
        add({wait});
    }
}

Planner::Tree Planner::tree() const
{
    const Rank own = behind(rank_, call_.root);
    Tree found{{rank_, size_}, rank_, {}};
    for (Rank low = 0, high = size_; high - low > 1;) {
        const Rank middle = high - (high - low) / 2;
        if (own == low)
            found.children.push_back({ahead(call_.root, middle), high - middle});
        else if (own == middle)
            found = {{rank_, high - middle}, ahead(call_.root, low), {}};
        (own < middle ? high : low) = middle;
    }
    return found;
}

void Planner::tree_scatter(const Tree &place, Area blocks)
{
    if (!is_root_)
        receive_blocks(place.parent, blocks, place.own);
    add({wait});
    for (const Blocks &child : place.children)
        send_blocks(child.first, blocks, child);
    add({wait});
}

void Planner::tree_gather(const Tree &place, Area blocks)
{
    for (const Blocks &child : place.children)
        receive_blocks(child.first, blocks, child);
    add({wait});
    if (!is_root_)
        send_blocks(place.parent, blocks, place.own);
}

void Planner::reduce_large()
{
    const bool in_result =
        call_.result_length == total_ || (size_ == 2 && call_.result_length != 0);
    std::byte *scratch = begin(in_result ? 0 : room_for(size_ - size_ / 2));
    const Area work =
        call_.result_length == total_ ? Area{result_} : from_own(in_result ? result_ : scratch);
    reduce_scatter_halving(work);
    if (call_.kind == WEFT_ALLREDUCE)
        allgather_doubling(work, size_);
    else if (call_.kind == WEFT_REDUCE)
        tree_gather(tree(), work);
    else
        add_copy(result_, work.base, block_);
}

void Planner::broadcast()
{
    const Tree place = tree();
    std::byte *data = is_root_ ? input_ : result_;
    begin(0);
    if (total_ > max_tree_broadcast && size_ > 2) {
        tree_scatter(place, {data});
        allgather_doubling({data}, call_.root);
    } else {
        if (!is_root_)
            add_receive(place.parent, data, total_);
        add({wait});
        for (const Blocks &child : place.children)
            add_send(child.first, data, total_);
    }
    add_copy(result_, data, total_);
}

Planner::Area Planner::begin_tree(const Tree &place, std::byte *all, std::byte *own)
{
    const bool relays = !is_root_ && !place.children.empty();
    std::byte *scratch = begin(relays ? room_for(place.own.count) : 0);
    return is_root_ ? Area{all} : from_own(relays ? scratch : own);
}

void Planner::gather()
{
    const Tree place = tree();
    const Area blocks = begin_tree(place, result_, input_);
    add_copy(at(blocks, offset(rank_)), input_, block_);
    tree_gather(place, blocks);
}

void Planner::allgather()
{
    begin(0);
    add_copy(result_ + offset(rank_), input_, block_);
    allgather_doubling({result_}, size_);
}

void Planner::scatter()
{
    const Tree place = tree();
    const Area blocks = begin_tree(place, input_, result_);
    tree_scatter(place, blocks);
    add_copy(result_, at(blocks, offset(rank_)), block_);
}

} // namespace weft::coll
