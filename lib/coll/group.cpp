// SPDX-License-Identifier: BSD-3-Clause
#include "coll/group.hpp"

#include "endpoint/last_error.hpp"
#include "runtime/text.hpp"

#include <algorithm>

namespace weft::coll {
namespace {

/// Finished operations keep their plans and scratch memory, so that the next allocate nothing.
constexpr std::size_t most_spare_runs = 16;
constexpr std::size_t most_spare_memory = std::size_t{64} << 20;

} // namespace

Group::Group(Groups &owner, GroupId id, std::vector<PeerId> members, Rank own)
    : place{own, static_cast<Rank>(members.size())}, endpoint(owner.endpoint()), groups_(owner),
      id_(id), members_(std::move(members))
{
    spare_.reserve(most_spare_runs);
}

Group::~Group()
{
    for (const Run &run : running_)
        delete &run;
}

Status Group::post(const weft_collective_op &op)
try {
    return take_turn(op);
} catch (const std::bad_alloc &shortage) {
    // It cannot even tell the others that it was refused, and they must not wait for it.
    if (!spare_.empty())
        spare_.back()->report.drop();
    return judge(core::refuse(shortage), place.rank, next_turn_);
}

bool Group::is_full() const
{
    return !running_.empty() && next_turn_.since(running_.front()->turn) >= WEFT_MAX_COLLECTIVES;
}

Status Group::take_turn(const weft_collective_op &op)
{
    if (is_full())
        return WEFT_AGAIN;
    if (spare_.empty())
        spare_.push_back(std::make_unique<Run>(*this));
    Run &run = *spare_.back();
    Status status = groups_.reserve(run.report, op.cq, core::Layer::Direction::send);
    if (status == WEFT_AGAIN)
        return status;
    const Result<> prepared =
        status < 0 ? Error{status, core::last_error.c_str()} : run.prepare(op);
    if (!prepared)
        run.prepare_absence();

    running_.push_back(*spare_.back().release());
    spare_.pop_back();
    // Turns stop with the group, so that they cannot wrap around to before its end.
    run.start(std::exchange(next_turn_, has_ended_by(next_turn_) ? next_turn_ : next_turn_.next()));
    return prepared ? WEFT_QUEUED : core::refuse(prepared.error());
}

void Group::retire(Run &run)
{
    running_.remove(run);
    std::unique_ptr<Run> owned(&run);
    std::size_t memory = run.memory();
    for (const std::unique_ptr<Run> &other : spare_)
        memory += other->memory();
    if (spare_.size() < most_spare_runs && memory <= most_spare_memory)
        spare_.push_back(std::move(owned));
    if (!is_open_)
        groups_.stir();
}

void Group::close()
{
    end(running_.empty() ? next_turn_ : running_.front()->turn,
        {place.rank, WEFT_ERR_PEER_GONE, 1});
    is_open_ = false;
    advance();
}

bool Group::advance()
{
    for (Run &run : running_)
        run.advance();
    return is_open_ || !running_.empty();
}

Status Group::send(Rank to, Turn turn, std::uint64_t data, Bytes message, core::Waiter &waiter)
{
    if (const auto gone = departed_.find(to); gone != departed_.end()) [[unlikely]]
        return judge(gone->second, to, turn);
    const Groups::Label label = {members_[to], Tag{id_, false, turn}.encode(), data};
    return judge(groups_.send(label, message, &waiter), to, turn);
}

Status Group::receive(Rank from, Turn turn, Room room, core::Waiter &waiter)
{
    const Groups::Label label = {members_[from], Tag{id_, false, turn}.encode()};
    if (const auto gone = departed_.find(from);
        gone != departed_.end() && !groups_.is_waiting(label)) [[unlikely]]
        return judge(gone->second, from, turn);
    return judge(groups_.receive(label, 0, room, waiter), from, turn);
}

Status Group::judge(Status posted, Rank other, Turn turn)
{
    if (posted == WEFT_ERR_RESOURCE && !ending_)
        shortage_ = make_error(posted, core::last_error.c_str()).message;
    if (posted == WEFT_AGAIN)
        groups_.stir();
    else if (posted < 0)
        lose(members_[posted == WEFT_ERR_RESOURCE ? place.rank : other], turn, posted);
    return posted;
}

void Group::lose(PeerId peer, Turn turn, Status status)
{
    end(turn, {rank_of(peer), static_cast<std::int16_t>(status), 0});
}

void Group::hear_of_end(PeerId sender, Ending ending)
{
    const Rank reporter = rank_of(sender);
    if (reporter == place.size)
        return;
    if (ending.cause.rank >= place.size || ending.cause.status >= WEFT_AGAIN ||
        ending.cause.status < WEFT_ERR_MISMATCH)
        ending.cause = {reporter, WEFT_ERR_PROTOCOL, 0};
    end(ending.from, ending.cause);
}

void Group::note_departure(PeerId peer, Status status)
{
    if (const Rank rank = rank_of(peer); rank != place.size)
        departed_.emplace(rank, status);
}

Rank Group::rank_of(PeerId peer) const
{
    return static_cast<Rank>(std::ranges::find(members_, peer) - members_.begin());
}

std::string Group::describe_end(weft_completion &result) const
{
    if (!is_open_) {
        result.status = WEFT_ERR_CANCELED;
        return "this side closed the group before it had finished";
    }
    const Cause cause = ending_->cause;
    const PeerId lost = members_[cause.rank];
    result.status = static_cast<Status>(cause.status);
    result.peer = static_cast<weft_peer>(lost);
    const std::string failure = cause.rank == place.rank && !shortage_.empty()
                                    ? shortage_
                                    : groups_.failure_of(lost, result.status);
    return concat("the group has lost rank ", cause.rank, " (", groups_.name_of(lost),
                  "): ", cause.closed != 0 ? "it has closed the group" : failure,
                  "; open a group of the other members");
}

} // namespace weft::coll
