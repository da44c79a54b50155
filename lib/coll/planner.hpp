// SPDX-License-Identifier: BSD-3-Clause
// Every plan starts with the same exchanges, whatever its call: recursive doubling, in which each
// member hears of all others. So members that disagree find out before their plans diverge, and no
// one succeeds without the rest. Small data travels within those exchanges.
#pragma once

#include "coll/plan.hpp"

#include <algorithm>

namespace weft::coll {

class Planner {
public:
    Planner(Plan &plan, const Call &call, RankAndSize place);
    void make();

private:
    using enum Step::Kind;

    /// Holds the data from the byte at `origin` on, around its end if need be.
    struct Area {
        std::byte *base;
        std::size_t origin = 0;
    };

    /// `count` blocks from that of the member `first`, around the end.
    struct Blocks {
        Rank first;
        Rank count;
    };

    /// A member's place in a binomial tree. Each subtree is a run of ranks, with its top first.
    struct Tree {
        Blocks own;
        Rank parent;
        std::vector<Blocks> children; ///< Largest first.
    };

    // Small data, in small_data.cpp.

    void reduce_small();
    /// Each member writes its input into a blank table, and the tables are or-ed.
    void or_allreduce();
    /// Bruck's all-to-all: in round k, the blocks whose distance has bit k move on by 2^k members.
    void alltoall_bruck();

    // Large data, in large_data.cpp. No member sends or receives a block twice in one phase.

    /// Each block goes straight to its member.
    void exchange();
    /// The same for a member that has only one block to send to the root, or to receive from it.
    void exchange_with_root();
    /// Reduce-scatter by halving, for any number of members: of the blocks from its own on, each
    /// passes the far half to the member at which that starts. `work` holds half of the blocks.
    void reduce_scatter_halving(Area work);
    /// Allgather: halving, backwards. The member `informed` has it all, and is sent nothing.
    void allgather_doubling(Area all, Rank informed);
    Tree tree() const;
    void tree_scatter(const Tree &place, Area blocks);
    void tree_gather(const Tree &place, Area blocks);
    void reduce_large();
    void broadcast();
    /// Where a member keeps its subtree's blocks: the root in `all`, and a leaf in `own`.
    Area begin_tree(const Tree &place, std::byte *all, std::byte *own);
    void gather();
    void allgather();
    void scatter();

    // The exchanges that all plans start with.

    /// Once for each plan. The first `heard` bytes are the inbox.
    std::byte *take_scratch(std::size_t heard, std::size_t length);
    /// Leaves the reduction of all members' `own` in `all`. Both sides of an exchange put the lower
    /// rank's operand first, so they get the same bits.
    void recursive_doubling(const std::byte *own, std::byte *all, std::size_t length);
    /// For plans whose data comes after the agreement. Returns so much scratch memory.
    std::byte *begin(std::size_t length);

    // Steps.

    void add(const Step &step) { plan_.steps.push_back(step); }
    void add_send(Rank to, const std::byte *from, std::size_t length)
    {
        add({.kind = send, .rank = to, .from = from, .length = length});
    }
    void add_receive(Rank from, std::byte *to, std::size_t length)
    {
        add({.kind = receive, .rank = from, .to = to, .length = length});
    }
    void add_copy(std::byte *to, const std::byte *from, std::size_t length, std::size_t repeats = 1,
                  std::ptrdiff_t to_stride = 0, std::ptrdiff_t from_stride = 0);
    void send_blocks(Rank to, Area from, Blocks blocks);
    void receive_blocks(Rank from, Area to, Blocks blocks);

    // Places.

    Rank ahead(Rank rank, Rank by) const
    {
        return by < size_ - rank ? rank + by : by - (size_ - rank);
    }
    Rank behind(Rank rank, Rank by) const { return ahead(rank, size_ - by); }
    std::size_t offset(std::size_t rank) const
    {
        if (!offsets_.empty())
            return offsets_[rank];
        return (elements_ / size_ * rank + std::min(elements_ % size_, rank)) * call_.element;
    }
    Area from_own(std::byte *base) const { return {base, offset(rank_)}; }
    std::byte *at(Area area, std::size_t byte) const
    {
        return area.base + (byte >= area.origin ? byte - area.origin : byte + total_ - area.origin);
    }

    /// Calls `visit(offset, length)` for each of their pieces, at most two, that is not empty.
    void for_pieces(Blocks blocks, auto &&visit) const
    {
        const std::size_t end = std::size_t{blocks.first} + blocks.count;
        const std::size_t start = offset(blocks.first);
        if (const std::size_t length = offset(std::min<std::size_t>(end, size_)) - start;
            length != 0)
            visit(start, length);
        if (end > size_ && offset(end - size_) != 0)
            visit(std::size_t{0}, offset(end - size_));
    }

    /// The length of so many blocks, from this member's on.
    std::size_t room_for(Rank blocks) const
    {
        std::size_t room = 0;
        for_pieces({rank_, blocks}, [&](std::size_t, std::size_t length) { room += length; });
        return room;
    }

    Plan &plan_;
    const Call &call_;
    const Rank rank_;
    const Rank size_;
    const bool is_root_;
    const std::size_t block_;
    std::byte *const input_; ///< No step writes to it, unless it is the result too.
    std::byte *const result_;
    std::size_t elements_;
    std::size_t total_;
    std::span<const std::size_t> offsets_; ///< Of an uneven call's input, or an allgather's result.
};

} // namespace weft::coll
