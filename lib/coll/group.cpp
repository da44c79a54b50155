// SPDX-License-Identifier: BSD-3-Clause
#include "coll/group.hpp"

#include "core/last_error.hpp"
#include "runtime/text.hpp"

#include <algorithm>
#include <bit>

namespace weft::coll {
namespace {

/// Finished operations keep their plans and scratch memory, so that the next allocate nothing.
constexpr std::size_t most_spare_runs = 16;
constexpr std::size_t most_spare_memory = std::size_t{64} << 20;

} // namespace

Group::Group(Groups &owner, GroupId id, MemberList members, Rank own,
             std::span<const Address> addresses)
    : place{own, members.size()}, endpoint(owner.endpoint()), groups_(owner), id_(id),
      members_(std::move(members)), check_(std::make_unique<MembershipCheck>(*this, addresses))
{
    spare_.reserve(most_spare_runs);
}

Group::~Group()
{
    for (const Run &run : running_)
        delete &run;
}

bool Group::is_full() const
{
    return !running_.empty() &&
           next_sequence_.since(running_.front()->sequence) >= WEFT_MAX_COLLECTIVES;
}

Status Group::post(const weft_collective_op &op)
try {
    if (is_full())
        return WEFT_AGAIN;
    if (spare_.empty()) [[unlikely]]
        add_spare_run();
    Run &run = *spare_.back();
    const Status reserved =
        groups_.reserve(run.report, op.cq, core::InternalProtocol::Direction::send);
    if (reserved != WEFT_OK || !run.reuse_plan(op)) [[unlikely]]
        return plan_and_start(op, reserved);
    start(run);
    return WEFT_QUEUED;
} catch (const std::bad_alloc &shortage) {
    // It cannot even tell the others that it was refused, and they must not wait for it.
    if (!spare_.empty())
        spare_.back()->report.drop();
    return handle_post_status(core::refuse(shortage), place.rank, next_sequence_);
}

[[gnu::noinline]] void Group::add_spare_run() { spare_.push_back(std::make_unique<Run>(*this)); }

[[gnu::noinline]] Status Group::plan_and_start(const weft_collective_op &op, Status reserved)
{
    if (reserved == WEFT_AGAIN)
        return reserved;
    Run &run = *spare_.back();
    const Result<> prepared =
        reserved < 0 ? Error{reserved, core::last_error.c_str()} : run.prepare(op);
    if (!prepared)
        run.prepare_refused();
    start(run);
    return prepared ? WEFT_QUEUED : core::refuse(prepared.error());
}

[[gnu::always_inline]] inline void Group::start(Run &run)
{
    running_.push_back(*spare_.back().release());
    spare_.pop_back();
    // The sequence stops with the group, so that it cannot wrap around to before its end.
    run.start(std::exchange(next_sequence_,
                            has_ended_by(next_sequence_) ? next_sequence_ : next_sequence_.next()));
    if (check_) [[unlikely]]
        check_->start();
    if (may_advance(run))
        run.advance();
}

void Group::retire(Run &run)
{
    if (check_ && check_->owns(run)) [[unlikely]]
        return schedule();
    WEFT_ASSERT(!run.is_running());
    running_.remove(run);
    std::unique_ptr<Run> owned(&run);
    std::size_t memory = run.memory();
    for (const std::unique_ptr<Run> &other : spare_)
        memory += other->memory();
    if (spare_.size() < most_spare_runs && memory <= most_spare_memory)
        spare_.push_back(std::move(owned));
    if (!is_open_)
        groups_.schedule();
}

void Group::close()
{
    end(running_.empty() ? next_sequence_ : running_.front()->sequence,
        {place.rank, WEFT_ERR_PEER_GONE, 1});
    is_open_ = false;
    advance();
}

bool Group::advance()
{
    if (check_) {
        check_->advance();
        if (check_->has_passed()) {
            check_.reset();
            groups_.note_checked(id_);
        }
    }
    for (Run &run : running_)
        if (may_advance(run))
            run.advance();
    return is_open_ || !running_.empty() || (check_ && check_->is_busy());
}

Status Group::departure_of(Rank rank) const
{
    const auto gone = departed_.find(rank);
    return gone == departed_.end() ? WEFT_OK : gone->second;
}

Status Group::signal(Rank to, Tag::Kind kind, std::uint64_t data, core::CompletionHandler *waiter)
{
    if (has_departed(to))
        return handle_post_status(departure_of(to), to, first_sequence);
    const Groups::Label label = {members_[to], Tag{id_, kind, first_sequence}.encode(), data};
    return handle_post_status(groups_.send(label, {}, waiter, waiter ? WEFT_ARRIVED : 0), to,
                              first_sequence);
}

void Group::on_failed_post(Status posted, Rank other, Sequence sequence)
{
    if (posted == WEFT_ERR_RESOURCE && !ending_)
        shortage_ = make_error(posted, "{}", core::last_error.c_str()).message;
    if (posted == WEFT_AGAIN)
        groups_.schedule();
    else
        mark_member_lost(members_[posted == WEFT_ERR_RESOURCE ? place.rank : other], sequence,
                         posted);
}

void Group::mark_member_lost(PeerId peer, Sequence sequence, Status status)
{
    end(sequence, {rank_of(peer), static_cast<std::int16_t>(status), 0});
}

void Group::on_control_message(const Groups::Label &label, Tag tag)
{
    if (tag.kind == Tag::Kind::notice)
        on_abort(label.peer, {tag.sequence, std::bit_cast<Cause>(label.data)});
    else if (check_ && tag.kind == Tag::Kind::probe)
        check_->on_probe(label.data);
    else if (check_ && !check_->accepts_hello(rank_of(label.peer), label.data))
        note_mismatch(label.peer);
}

void Group::on_abort(PeerId sender, Abort ending)
{
    const Rank reporter = rank_of(sender);
    if (reporter == place.size)
        return;
    if (ending.cause.status == WEFT_ERR_MISMATCH || (check_ && ending.cause.rank >= place.size))
        return note_mismatch(sender);
    if (ending.cause.rank >= place.size || ending.cause.status >= WEFT_AGAIN ||
        ending.cause.status < WEFT_ERR_MISMATCH)
        ending.cause = {reporter, WEFT_ERR_PROTOCOL, 0};
    end(ending.from, ending.cause);
}

void Group::note_mismatch(PeerId source)
{
    if (!has_mismatch())
        mismatch_source_ = source;
    end(lists_differ.from, lists_differ.cause);
}

void Group::note_failure(PeerId peer, Status status)
{
    const Rank rank = rank_of(peer);
    if (rank == place.size)
        return;
    // One that could not be reached may not have started yet. But if our hello to it is lost, the
    // check cannot go on.
    if (status != WEFT_ERR_UNREACHABLE)
        departed_.emplace(rank, status);
    else if (check_ && check_->has_greeted(rank))
        mark_member_lost(peer, first_sequence, status);
}

Rank Group::rank_of(PeerId peer) const
{
    if (const std::optional<Rank> listed = members_.find(peer))
        return *listed;
    const auto source_of = [this](PeerId member) { return groups_.source_of(member); };
    return static_cast<Rank>(std::ranges::find(members(), peer, source_of) - members().begin());
}

std::string Group::describe_end(weft_completion &result) const
{
    if (!is_open_) {
        result.status = WEFT_ERR_CANCELED;
        return "this side closed the group before it had finished";
    }
    if (has_mismatch()) {
        result.status = WEFT_ERR_MISMATCH;
        return fmt::format(
            "the members' lists differ{}; all members must list the same endpoints in the same "
            "order, in a group with a new id",
            mismatch_source_ == PeerId::any
                ? ""
                : fmt::format(", as a message from {} shows", groups_.name_of(mismatch_source_)));
    }
    const Cause cause = ending_->cause;
    const PeerId lost = members_[cause.rank];
    result.status = static_cast<Status>(cause.status);
    result.peer = static_cast<weft_peer>(lost);
    const std::string failure = cause.rank == place.rank && !shortage_.empty()
                                    ? shortage_
                                    : groups_.failure_of(lost, result.status);
    return fmt::format("the group has lost rank {} ({}): {}; open a group of the other members",
                       cause.rank, groups_.name_of(lost),
                       cause.closed != 0 ? "it has closed the group" : failure);
}

} // namespace weft::coll
