// SPDX-License-Identifier: BSD-3-Clause
#include "coll/groups.hpp"

#include "coll/group.hpp"
#include "runtime/text.hpp"
#include "runtime/unwinding.hpp"

#include <algorithm>
#include <bit>
#include <limits>

namespace weft::coll {

Groups::Groups(core::Endpoint &owner) : InternalProtocol(owner) {}
Groups::~Groups() = default;

Result<Group *> Groups::open(GroupId id, std::span<const weft_peer> members)
{
    const auto number = static_cast<std::uint64_t>(id);
    if (number >> WEFT_GROUP_ID_BITS != 0)
        return make_error(WEFT_ERR_LIMIT, "a group's id has {} bits at most, and {} has more",
                          int{WEFT_GROUP_ID_BITS}, number);
    if (records_.contains(id))
        return make_error(
            WEFT_ERR_INVALID,
            "the endpoint has had a group with the id {}; give each group an id of its own",
            number);
    if (members.size() > std::numeric_limits<std::int32_t>::max())
        return Error{WEFT_ERR_LIMIT, "a group has fewer than 2^31 members"};

    std::vector<PeerId> peers;
    std::vector<Address> addresses;
    std::optional<Rank> own;
    for (const weft_peer member : members) {
        const Result<Address> address = address_of(PeerId{member});
        if (!address)
            return make_error(WEFT_ERR_INVALID, "rank {}: {}", peers.size(),
                              address.error().message);
        if (is_self(*address))
            own = static_cast<Rank>(peers.size());
        peers.push_back(PeerId{member});
        addresses.push_back(*address);
    }
    if (!own)
        return Error{WEFT_ERR_INVALID, "this endpoint is outside the group; add its own address as "
                                       "a peer, and list that among the members"};
    MemberList listed(std::move(peers));
    if (const std::optional<PeerId> twice = listed.find_repeated())
        return make_error(WEFT_ERR_INVALID, "{} is in the group twice; list it once",
                          name_of(*twice));

    auto group = std::make_unique<Group>(*this, id, std::move(listed), *own, addresses);
    records_.try_emplace(id);
    ScopeGuard free_id([&] { records_.erase(id); });
    Group *opened = groups_.emplace(id, std::move(group)).first->second.get();
    free_id.keep();
    sweep(); // For notices and hellos that came first.
    return opened;
}

void Groups::describe(const Label &label, StatsRow &row) const
{
    const Tag tag = Tag::decode(label.tag);
    row.level("group", static_cast<std::uint64_t>(tag.group)).level("turn", tag.sequence.number());
    const auto known = groups_.find(tag.group);
    if (known == groups_.end())
        return;
    if (const Rank rank = known->second->rank_of(label.peer); rank != known->second->place.size)
        row.level("rank", rank);
    if (known->second->is_full())
        row.text("limit",
                 fmt::format("{} collectives in flight on a group", int{WEFT_MAX_COLLECTIVES}));
}

const Abort &Groups::end(GroupId id, const Abort &ending) noexcept
{
    std::optional<Abort> &known = records_.find(id)->second.ending;
    if (!known || ending.from.precedes(known->from)) {
        known = ending;
        owes_sweep_ = true;
    }
    schedule();
    return *known;
}

bool Groups::queue_abort(PeerId peer, GroupId id)
{
    schedule();
    return if_memory_allows([&] { owed_.emplace(peer, id); });
}

bool Groups::drop_if_answered(bool answered)
{
    owes_sweep_ |= !answered;
    schedule();
    return answered;
}

bool Groups::consume_unexpected(const Label &label)
{
    const Tag tag = Tag::decode(label.tag);
    const auto found = records_.find(tag.group);
    if (found == records_.end())
        return false;
    const Record &record = found->second;
    const std::pair sender(label.peer, tag.group);
    if (tag.kind == Tag::Kind::hello && record.is_checked)
        return drop_if_answered(if_memory_allows([&] { non_members_.insert(sender); }) &&
                                queue_abort(label.peer, tag.group));
    if (non_members_.contains(sender))
        return true;
    if (tag.kind != Tag::Kind::step)
        if (const auto group = groups_.find(tag.group); group != groups_.end())
            group->second->on_control_message(label, tag);
    if (tag.kind == Tag::Kind::notice || tag.kind == Tag::Kind::probe)
        return true;
    if (!record.ending || tag.sequence.precedes(record.ending->from))
        return tag.kind == Tag::Kind::hello;
    return drop_if_answered(queue_abort(label.peer, tag.group));
}

void Groups::peer_connected(PeerId /*peer*/)
{
    if (!owed_.empty())
        schedule();
}

void Groups::peer_failed(PeerId peer, const Error &error)
{
    for (const auto &[id, group] : groups_)
        group->note_failure(peer, error.status);
}

void Groups::run() noexcept
{
    if (std::exchange(owes_sweep_, false))
        sweep();
    std::erase_if(groups_, [](const auto &entry) { return !entry.second->advance(); });
    for (auto owed = owed_.begin(); owed != owed_.end();) {
        const auto [peer, id] = *owed;
        const Abort &ending =
            non_members_.contains(*owed) ? lists_differ : records_.at(id).ending.value();
        const Label notice = {peer, Tag{id, Tag::Kind::notice, ending.from}.encode(),
                              std::bit_cast<std::uint64_t>(ending.cause)};
        const bool can_go = is_connected(peer);
        const bool sent = can_go && send(notice, {}, nullptr) >= 0;
        if (can_go && !sent)
            schedule();
        owed = sent ? owed_.erase(owed) : std::next(owed);
    }
}

const char *Groups::busy_reason() const
{
    const auto is_open = [](const auto &entry) { return entry.second->is_open(); };
    return std::ranges::any_of(groups_, is_open) ? "the endpoint has a group open; close that first"
                                                 : nullptr;
}

} // namespace weft::coll
