// SPDX-License-Identifier: BSD-3-Clause
// One operation under way: it follows its plan as messages come and go.
#pragma once

#include "coll/plan.hpp"
#include "coll/stream_reducer.hpp"
#include "coll/tags.hpp"
#include "core/internal_protocol.hpp"

#include <optional>
#include <tuple>

namespace weft::coll {

class Group;

class Run final : public ListNode<Run>, private core::CompletionHandler {
public:
    explicit Run(Group &group) : group_(group) {}

    /// False unless its last plan was for the same arguments.
    bool reuse_plan(const weft_collective_op &op)
    {
        const auto plan_key = [](const weft_collective_op &of) {
            return std::tie(of.input, of.result, of.count, of.root, of.kind, of.type, of.op,
                            of.flags);
        };
        if (!planned_ || plan_key(*planned_) != plan_key(op) || call_.is_uneven)
            return false;
        planned_->context = op.context;
        planned_->cq = op.cq;
        return true;
    }
    Result<> prepare(const weft_collective_op &op);
    /// For a post that was refused: it only tells the other members so.
    void prepare_refused();
    /// For the membership check: adds up all members' words in place, and reports nothing.
    void prepare_sum(std::span<std::uint64_t> words);
    /// It takes its first step at the next advance().
    void start(Sequence given)
    {
        WEFT_ASSERT(!is_running_ && pending_ == 0);
        sequence = given;
        next_step_ = 0;
        is_running_ = true;
        given_up_ = false;
        mismatch_.reset();
    }
    /// Goes as far as it can. It may finish, and be gone afterwards.
    void advance();

    bool is_running() const { return is_running_; }
    bool is_mismatched() const { return mismatch_.has_value(); }
    std::size_t memory() const
    {
        return plan_.scratch_size + plan_.steps.capacity() * sizeof(Step);
    }

    Sequence sequence;
    core::ReservedCompletion report; ///< Empty for a post that was refused.

private:
    /// False if it has to wait. It stops early if the group ends.
    bool take_steps();
    Status post(const Step &step);
    void finished(const weft_completion &result) noexcept override;
    /// A round has two such steps at most, and they are neighbours.
    StreamReducer &reducer_of(std::size_t step) { return reducers_[step % reducers_.size()]; }
    /// The receive that has completed.
    const Step &step_of(const weft_completion &heard);
    [[gnu::cold]] void note_mismatch(const weft_completion &heard);
    /// False if memory is short for the notices.
    [[gnu::cold]] bool give_up();
    void finish();
    [[gnu::cold]] void describe_failure(weft_completion &result);

    Group &group_;
    std::optional<weft_collective_op> planned_;
    Call call_;
    Plan plan_;
    std::size_t next_step_ = 0;
    std::size_t pending_ = 0;
    bool is_running_ = false;
    bool given_up_ = false;
    bool owes_notices_ = false;
    std::optional<Mismatch> mismatch_;
    std::array<StreamReducer, 2> reducers_;
};

} // namespace weft::coll
