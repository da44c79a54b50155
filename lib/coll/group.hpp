// SPDX-License-Identifier: BSD-3-Clause
// One member's view of a group: who the others are, and the operations under way.
#pragma once

#include "coll/groups.hpp"
#include "coll/member_list.hpp"
#include "coll/membership.hpp"

namespace weft::coll {

class Group {
public:
    Group(Groups &owner, GroupId id, MemberList members, Rank own,
          std::span<const Address> addresses);
    ~Group();

    Status post(const weft_collective_op &op);
    void close();
    std::span<const PeerId> members() const { return members_.peers(); }

    // For Groups.
    bool is_open() const { return is_open_; }
    bool is_full() const;
    /// False once it is closed, and all its operations have ended.
    bool advance();
    /// A message that is no step of a plan.
    void on_control_message(const Groups::Label &label, Tag tag);
    void note_failure(PeerId peer, Status status);

    // For its operations. A send or receive that cannot be posted ends the group, or is tried
    // again.
    Status send(Rank to, Sequence sequence, std::uint64_t data, Bytes message,
                core::CompletionHandler &waiter)
    {
        const Groups::Label label = {members_[to], step_tag(sequence), data};
        return handle_post_status(has_departed(to) ? departure_of(to)
                                                   : groups_.send(label, message, &waiter),
                                  to, sequence);
    }
    Status receive(Rank from, Sequence sequence, const Groups::Room &room,
                   core::CompletionHandler &waiter)
    {
        const Groups::Label label = {members_[from], step_tag(sequence)};
        const bool can_come = !has_departed(from) || groups_.is_waiting(label);
        return handle_post_status(can_come ? groups_.receive(label, 0, room, waiter)
                                           : departure_of(from),
                                  from, sequence);
    }
    void cancel(const core::CompletionHandler &waiter) { groups_.cancel(waiter); }
    void mark_member_lost(PeerId peer, Sequence sequence, Status status);
    bool has_ended_by(Sequence sequence) const
    {
        return ending_ && !sequence.precedes(ending_->from);
    }
    bool notify_abort(Rank rank) { return groups_.queue_abort(members_[rank], id_); }
    /// Sets the status and the peer, and returns the words.
    std::string describe_end(weft_completion &result) const;
    std::uint64_t explain(std::string words) { return groups_.explain(std::move(words)); }
    void count(Status status) { groups_.count(status); }
    bool is_in_pool(Bytes memory) const { return groups_.is_in_pool(memory); }
    void retire(Run &run);
    /// The group's size for one that is no member.
    Rank rank_of(PeerId peer) const;

    // For its membership check.
    /// Sends a message that has only its `data`. A waiter hears when it has arrived.
    Status signal(Rank to, Tag::Kind kind, std::uint64_t data, core::CompletionHandler *waiter);
    /// Ends the group, since the members' lists differ. `source` is PeerId::any, or has shown that.
    void note_mismatch(PeerId source);
    bool has_mismatch() const { return ending_ && ending_->cause.status == WEFT_ERR_MISMATCH; }
    Status handle_post_status(Status posted, Rank other, Sequence sequence)
    {
        if (posted < 0) [[unlikely]]
            on_failed_post(posted, other, sequence);
        return posted;
    }
    void schedule() { groups_.schedule(); }

    const RankAndSize place;
    core::Endpoint &endpoint;

private:
    void add_spare_run();
    /// For the last spare run, if it has no plan for `op` or its completion could not be reserved.
    Status plan_and_start(const weft_collective_op &op, Status reserved);
    void start(Run &run);
    std::uint64_t step_tag(Sequence sequence) const
    {
        return Tag{id_, Tag::Kind::step, sequence}.encode();
    }
    bool has_departed(Rank rank) const
    {
        return !departed_.empty() && departure_of(rank) != WEFT_OK;
    }
    /// Why its connection failed, or WEFT_OK.
    [[gnu::cold]] Status departure_of(Rank rank) const;
    [[gnu::cold]] void on_failed_post(Status posted, Rank other, Sequence sequence);
    void on_abort(PeerId sender, Abort ending);
    bool may_advance(const Run &run) const { return !check_ || has_ended_by(run.sequence); }
    void end(Sequence from, Cause cause) { ending_ = &groups_.end(id_, {from, cause}); }

    Groups &groups_;
    const GroupId id_;
    const MemberList members_;
    /// Members whose connections have failed. What they had sent can still be received.
    std::unordered_map<Rank, Status> departed_;
    const Abort *ending_ = nullptr;
    std::string shortage_; ///< What this member lacked, if it ended the group for that.
    PeerId mismatch_source_ = PeerId::any;
    std::unique_ptr<MembershipCheck> check_; ///< Until it has passed.
    bool is_open_ = true;
    Sequence next_sequence_;
    List<Run, Run> running_; ///< It owns them.
    std::vector<std::unique_ptr<Run>> spare_;
};

} // namespace weft::coll
