// SPDX-License-Identifier: BSD-3-Clause
// Every plan starts with the same exchanges, whatever its call: recursive doubling, in which each
// member hears of all others. So members that disagree find out before their plans diverge, and no
// one succeeds without the rest. Small data travels within those exchanges.
#include "coll/plan.hpp"

#include <algorithm>
#include <bit>

namespace weft::coll {
namespace {

using enum Step::Kind;

// Up to these sizes, fewer rounds are worth more bytes.
constexpr std::size_t most_reduced_at_once = 8 << 10;
constexpr std::size_t most_merged_at_once = 1 << 10;
constexpr std::size_t most_sent_down_whole = 32 << 10;
constexpr std::size_t largest_relayed_block = 256;

/// Members that an all-to-all exchanges with at a time.
constexpr Rank exchange_window = 16;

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

class Planner {
public:
    Planner(Plan &plan, const Call &call, Place place)
        : plan_(plan), call_(call), rank_(place.rank), size_(place.size),
          is_root_(call.root == place.rank), block_(call.block()),
          input_(const_cast<std::byte *>(call.input)), result_(call.result)
    {
        // A broadcast and a reduction cut their one block into a part for each member.
        const bool one_block =
            call.kind == WEFT_BROADCAST || call.kind == WEFT_REDUCE || call.kind == WEFT_ALLREDUCE;
        elements_ = one_block ? call.count : call.count * size_;
        total_ = elements_ * call.element;
    }

    void make()
    {
        if (block_ == 0 || size_ == 1) {
            begin(0);
            return add_copy(result_, input_, block_);
        }
        if (call_.reduction)
            return total_ <= most_reduced_at_once ? reduce_small() : reduce_large();
        if (total_ <= most_merged_at_once / (call_.kind == WEFT_ALLTOALL ? size_ : 1))
            return merge();
        switch (call_.kind) {
        case WEFT_BROADCAST:
            return broadcast();
        case WEFT_GATHER:
            return gather();
        case WEFT_SCATTER:
            return scatter();
        case WEFT_ALLGATHER:
            begin(0);
            add_copy(result_ + offset(rank_), input_, block_);
            return spread({result_}, size_);
        default:
            return block_ <= largest_relayed_block && size_ > 3 ? relay() : exchange();
        }
    }

private:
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
    void add_reduce(std::byte *to, const std::byte *left, const std::byte *right,
                    std::size_t length)
    {
        if (length != 0)
            add({.kind = reduce, .to = to, .from = left, .with = right, .length = length});
    }
    void add_copy(std::byte *to, const std::byte *from, std::size_t length, std::size_t repeats = 1,
                  std::ptrdiff_t to_stride = 0, std::ptrdiff_t from_stride = 0)
    {
        if (to != from && length != 0 && repeats != 0)
            add({copy, 0, to, from, nullptr, length, repeats, to_stride, from_stride});
    }

    // Places.

    Rank ahead(Rank rank, Rank by) const
    {
        return by < size_ - rank ? rank + by : by - (size_ - rank);
    }
    Rank behind(Rank rank, Rank by) const { return ahead(rank, size_ - by); }
    std::size_t offset(std::size_t rank) const
    {
        return (elements_ / size_ * rank + std::min(elements_ % size_, rank)) * call_.element;
    }
    /// Enough for any run of so many blocks.
    std::size_t room_for(Rank blocks) const { return offset(1) * blocks; }
    Area from_own(std::byte *base) const { return {base, offset(rank_)}; }
    std::byte *at(Area area, std::size_t byte) const
    {
        return area.base + (byte >= area.origin ? byte - area.origin : byte + total_ - area.origin);
    }

    /// Calls `visit(offset, length)` for the one or two pieces that they are.
    void for_pieces(Blocks blocks, auto &&visit) const
    {
        const std::size_t end = std::size_t{blocks.first} + blocks.count;
        const std::size_t start = offset(blocks.first);
        if (const std::size_t length = offset(std::min<std::size_t>(end, size_)) - start;
            length != 0)
            visit(start, length);
        if (end > size_)
            visit(std::size_t{0}, offset(end - size_));
    }
    void send_blocks(Rank to, Area from, Blocks blocks)
    {
        for_pieces(blocks, [&](auto start, auto length) { add_send(to, at(from, start), length); });
    }
    void exchange_blocks(Rank to, Area from, Blocks blocks)
    {
        for_pieces(blocks, [&](auto start, auto length) {
            add_send(to, at(from, start), length);
            plan_.steps.back().is_exchange = true;
        });
        plan_.most_exchanged = std::max(plan_.most_exchanged, room_for(blocks.count));
    }
    void receive_blocks(Rank from, Area to, Blocks blocks)
    {
        for_pieces(blocks,
                   [&](auto start, auto length) { add_receive(from, at(to, start), length); });
    }

    Tree tree() const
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

    /// Once for each plan. The first `heard` bytes are the inbox.
    std::byte *take_scratch(std::size_t heard, std::size_t length)
    {
        inbox_size_ = std::max(heard, least_inbox);
        if (plan_.scratch_size < inbox_size_ + length) {
            plan_.scratch = std::make_unique_for_overwrite<std::byte[]>(inbox_size_ + length);
            plan_.scratch_size = inbox_size_ + length;
        }
        return plan_.scratch.get() + inbox_size_;
    }

    // The exchanges that all plans start with.

    /// Leaves the reduction of all members' `own` in `all`. Both sides of an exchange put the lower
    /// rank's operand first, so they get the same bits.
    void agree(const std::byte *own, std::byte *all, std::size_t length)
    {
        std::byte *inbox = plan_.scratch.get();
        const auto hear = [&](Rank other) {
            add_receive(other, inbox, inbox_size_);
            add({wait});
        };
        const auto swap_with = [&](Rank other, std::size_t offered) {
            add_send(other, own, offered);
            hear(other);
        };
        const auto take_in = [&](Rank other) {
            add_reduce(all, rank_ < other ? own : inbox, rank_ < other ? inbox : own, length);
            own = all;
        };
        // Those beyond a power of two go through a partner. That one speaks first too: a member
        // that has left the group answers what it hears, and nothing else.
        const Rank paired = std::bit_floor(size_);
        const Rank partner = rank_ ^ paired;
        if (rank_ >= paired) {
            swap_with(partner, length);
            hear(partner);
            add_copy(all, inbox, length);
        } else {
            if (partner < size_) {
                swap_with(partner, 0);
                take_in(partner);
            }
            for (Rank distance = 1; distance < paired; distance *= 2) {
                swap_with(rank_ ^ distance, length);
                take_in(rank_ ^ distance);
            }
            if (partner < size_) {
                add_send(partner, all, length);
                add({wait});
            }
        }
        add({verdict});
    }

    /// For plans whose data comes after the agreement. Returns so much scratch memory.
    std::byte *begin(std::size_t length)
    {
        std::byte *scratch = take_scratch(0, length);
        agree(nullptr, nullptr, 0);
        return scratch;
    }

    // Small data.

    void reduce_small()
    {
        std::byte *scratch = take_scratch(total_, total_);
        const bool is_wanted_whole = call_.result_length == total_;
        agree(input_, is_wanted_whole ? result_ : scratch, total_);
        if (call_.kind == WEFT_REDUCE_SCATTER)
            add_copy(result_, scratch + offset(rank_), block_);
    }

    /// Each member writes its input into a blank table, and the tables are or-ed.
    void merge()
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
        agree(table, table, length);
        if (is_matrix || kind == WEFT_SCATTER)
            add_copy(result_, table + offset(rank_), block_, is_matrix ? size_ : 1,
                     static_cast<std::ptrdiff_t>(block_), static_cast<std::ptrdiff_t>(total_));
        else
            add_copy(result_, table, call_.result_length);
    }

    /// Bruck's all-to-all: in round k, the blocks whose distance has bit k move on by 2^k members.
    void relay()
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
        add_copy(result_ + total_ - block_, by_distance + offset(rank_ + 1), block_,
                 size_ - 1 - rank_, -forwards, forwards);
    }

    // Large data. No member sends or receives a block twice in one phase.

    void exchange()
    {
        begin(0);
        for (Rank distance = 1; distance < size_; ++distance) {
            const Rank source = behind(rank_, distance);
            const Rank target = ahead(rank_, distance);
            add_receive(source, result_ + offset(source), block_);
            add_send(target, input_ + offset(target), block_);
            if (distance % exchange_window == 0)
                add({wait});
        }
        add_copy(result_ + offset(rank_), input_ + offset(rank_), block_);
    }

    /// Reduce-scatter by halving, for any number of members: of the blocks from its own on, each
    /// passes the far half to the member at which that starts. `work` holds half of the blocks.
    void halve(Area work, Area incoming)
    {
        Area source{input_};
        for (Rank held = size_; held > 1;) {
            const Rank passed = held / 2;
            const Rank kept = held - passed;
            const Area arrival = source.base == work.base ? incoming : work;
            receive_blocks(behind(rank_, kept), arrival, {rank_, passed});
            exchange_blocks(ahead(rank_, kept), source, {ahead(rank_, kept), passed});
            add({wait});
            for_pieces({rank_, passed}, [&](auto start, auto length) {
                add_reduce(at(work, start), at(source, start), at(arrival, start), length);
            });
            for_pieces({ahead(rank_, passed), kept - passed}, [&](auto start, auto length) {
                add_copy(at(work, start), at(source, start), length);
            });
            source = work;
            held = kept;
        }
    }

    /// Allgather: halving, backwards. The member `informed` has it all, and is sent nothing.
    void spread(Area all, Rank informed)
    {
        for (int round = static_cast<int>(std::bit_width(size_ - 1)) - 1; round >= 0; --round) {
            const Rank wanted = ((size_ - 1) >> round) + 1;
            const Rank held = wanted - wanted / 2;
            if (rank_ != informed)
                receive_blocks(ahead(rank_, held), all, {ahead(rank_, held), wanted / 2});
            if (behind(rank_, held) != informed)
                exchange_blocks(behind(rank_, held), all, {rank_, wanted / 2});
            add({wait});
        }
    }

    void pass_down(const Tree &place, Area blocks)
    {
        if (!is_root_)
            receive_blocks(place.parent, blocks, place.own);
        add({wait});
        for (const Blocks &child : place.children)
            send_blocks(child.first, blocks, child);
        add({wait});
    }

    void pass_up(const Tree &place, Area blocks)
    {
        for (const Blocks &child : place.children)
            receive_blocks(child.first, blocks, child);
        add({wait});
        if (!is_root_)
            send_blocks(place.parent, blocks, place.own);
    }

    void reduce_large()
    {
        const Rank half = size_ / 2;
        const bool in_result =
            call_.result_length == total_ || (size_ == 2 && call_.result_length != 0);
        const std::size_t work_size = in_result ? 0 : room_for(size_ - half);
        // Unless it is in place, the first round's blocks go straight into `work`.
        const bool in_place = in_result && input_ == result_;
        std::byte *scratch = begin(work_size + room_for(in_place ? half : (size_ - half) / 2));
        const Area work =
            call_.result_length == total_ ? Area{result_} : from_own(in_result ? result_ : scratch);
        halve(work, from_own(scratch + work_size));
        if (call_.kind == WEFT_ALLREDUCE)
            spread(work, size_);
        else if (call_.kind == WEFT_REDUCE)
            pass_up(tree(), work);
        else
            add_copy(result_, work.base, block_);
    }

    void broadcast()
    {
        const Tree place = tree();
        std::byte *data = is_root_ ? input_ : result_;
        begin(0);
        if (total_ > most_sent_down_whole && size_ > 2) {
            pass_down(place, {data});
            spread({data}, call_.root);
        } else {
            if (!is_root_)
                add_receive(place.parent, data, total_);
            add({wait});
            for (const Blocks &child : place.children)
                add_send(child.first, data, total_);
        }
        add_copy(result_, data, total_);
    }

    /// Where a member keeps its subtree's blocks: the root in `all`, and a leaf in `own`.
    Area begin_tree(const Tree &place, std::byte *all, std::byte *own)
    {
        const bool relays = !is_root_ && !place.children.empty();
        std::byte *scratch = begin(relays ? room_for(place.own.count) : 0);
        return is_root_ ? Area{all} : from_own(relays ? scratch : own);
    }

    void gather()
    {
        const Tree place = tree();
        const Area blocks = begin_tree(place, result_, input_);
        add_copy(at(blocks, offset(rank_)), input_, block_);
        pass_up(place, blocks);
    }

    void scatter()
    {
        const Tree place = tree();
        const Area blocks = begin_tree(place, input_, result_);
        pass_down(place, blocks);
        add_copy(result_, at(blocks, offset(rank_)), block_);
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
    std::size_t inbox_size_ = 0;
};

} // namespace

void Plan::make(const Call &call, Place place)
{
    steps.clear();
    most_exchanged = 0;
    reduction = call.reduction;
    Planner(*this, call, place).make();
}

} // namespace weft::coll
