// SPDX-License-Identifier: BSD-3-Clause
#include "proto/rma/list_initiator.hpp"

#include "proto/failure.hpp"
#include "proto/fence.hpp"
#include "proto/rma/initiator.hpp"
#include "proto/rma/list_transfer.hpp"

namespace weft::proto {
namespace {

/// More than a card takes at once, so that it is kept busy, and few enough to cost little memory.
constexpr std::size_t parts_at_once = 64;

/// Puts reads or writes for the next pieces in front of the list's request.
void queue_parts(Connection &connection, RmaRequest &access)
{
    ListAccess &list = list_of(access);
    Outgoing *last = nullptr;
    for (std::size_t count = 0; count < parts_at_once && list.has_pieces(); ++count) {
        const auto [local, offset] = list.take_piece(SIZE_MAX);
        RmaRequest &part = *connection.engine.create<RmaRequest>();
        part.buffer.set(local.data(), local.size());
        part.request = access.request;
        part.request.offset = offset;
        part.request.length = local.size();
        part.request.flags = wire::RmaHeader::begun;
        part.result = access.result;
        part.result.length = local.size();
        part.sent = 0;
        part.is_part = true;
        ++list.whole->holders;
        connection.tx.backlog.insert_after(std::exchange(last, &part), part);
        ++connection.tx.backlog_length;
    }
}

/// Asks afresh where the region is, because the ranges are checked against the answer.
std::optional<Step> await_location(Connection &connection, RmaRequest &access)
{
    RemoteRegionCache &locations = connection.rma.locations;
    ListAccess &list = list_of(access);
    if (!locations.asked && list.stage == ListAccess::Stage::unsent) {
        if (!connection.write(wire::Locate{access.request.key}))
            return Step::next_poll;
        locations.asked = access.request.key;
        locations.known.erase(access.request.key);
        list.stage = ListAccess::Stage::locating;
    }
    return locations.asked ? std::optional(Step::awaits_peer) : std::nullopt;
}

} // namespace

ListAccess::Piece ListAccess::take_piece(std::size_t longest)
{
    const MutableBytes local = from(taken_);
    const std::size_t wanted = std::min(local.size(), longest);
    std::uint64_t offset = 0;
    std::size_t length = 0;
    for (; length < wanted; ++next_range_, taken_of_range_ = 0) {
        const weft_range &range = ranges[next_range_];
        const std::uint64_t left = range.length - taken_of_range_;
        if (length == 0)
            offset = range.offset + taken_of_range_;
        else if (left != 0 && range.offset != offset + length)
            break;
        if (left > wanted - length) {
            taken_of_range_ += wanted - std::exchange(length, wanted);
            break;
        }
        length += left;
    }
    taken_ += length;
    return {local.first(length), offset};
}

std::uint64_t ListAccess::next_in_extent() const
{
    if (next_range_ == ranges.size())
        return 0;
    // An empty range may lie anywhere.
    return std::min(ranges[next_range_].offset + taken_of_range_ - extent.offset, extent.length);
}

void ListAccess::transfer_ended(Connection &connection, Status status)
{
    // A fence may have been posted since its request failed, and before that is reported.
    if (whole->result.status != WEFT_OK)
        fail_all_fences(connection);
    release(connection.scope, *whole, status);
}

bool copy_list_directly(RmaRequest &access, std::byte *mapped)
{
    ListAccess &list = list_of(access);
    for (std::size_t left = max_direct_bytes; left != 0 && list.has_pieces();) {
        const auto [local, offset] = list.take_piece(left);
        std::byte *remote = mapped + (offset - list.extent.offset);
        const std::byte *next_remote = mapped + list.next_in_extent();
        if (access.request.fetches())
            list.copy_page(local.data(), remote, local.size(), next_remote);
        else
            list.copy_page(remote, local.data(), local.size(), next_remote);
        left -= local.size();
    }
    return !list.has_pieces();
}

std::optional<Step> offload_list(Connection &connection, RmaRequest &access)
{
    wire::RmaHeader &request = access.request;
    ListAccess &list = list_of(access);
    if (list.stage != ListAccess::Stage::offloading) {
        if (const std::optional<Step> step = await_location(connection, access))
            return step;
        const auto &known = connection.rma.locations.known;
        const auto found = known.find(request.key);
        if (found == known.end() || found->second.description.empty() ||
            !found->second.bounds.allows(rights_for(request)) ||
            !found->second.bounds.holds(list.extent.offset, list.extent.length)) {
            access.phase = RmaRequest::Phase::returned;
            return {};
        }
        request.serial = found->second.bounds.serial;
        list.stage = ListAccess::Stage::offloading;
    }

    const bool has_failed = list.whole->result.status != WEFT_OK;
    if (!has_failed && list.has_pieces()) {
        if (!connection.engine.blocks.reserve(parts_at_once))
            return Step::next_poll;
        queue_parts(connection, access);
        return Step::written;
    }
    if (has_failed || (request.flags & wire::RmaHeader::has_data) == 0) {
        complete(connection, access, WEFT_OK);
        return Step::written;
    }
    if (list.whole->holders > 1)
        return Step::awaits_peer;
    request.flags |= wire::RmaHeader::done;
    return {};
}

bool offer_list(Connection &connection, RmaRequest &access)
{
    ListAccess &list = list_of(access);
    if (access.request.fetches() || list.size() == 0)
        return true;
    if (!announce_list(connection, list, false))
        return false;
    list.stage = ListAccess::Stage::transferring;
    ++list.whole->holders;
    return true;
}

void on_list_read_rts(Connection &connection, wire::TransferId id)
{
    const auto is_transferring = [](const RmaRequest &one) {
        return one.request.has_ranges() && list_of(one).stage == ListAccess::Stage::transferring;
    };
    const RmaRequest *access = connection.rma.requests.front();
    if (access && is_transferring(*access))
        access = connection.rma.requests.after(*access);
    if (!access || !access->request.has_ranges() || !access->request.fetches() ||
        is_transferring(*access)) {
        violation(connection, "the bytes of a list that no read had asked for");
        return;
    }
    ListAccess &list = list_of(*access);
    list.stage = ListAccess::Stage::transferring;
    ++list.whole->holders;
    fetch_list(connection, list, id);
}

bool accept_list_ack(RmaRequest &access, Status status, Bytes tail)
{
    ListAccess &list = list_of(access);
    if (status == WEFT_OK)
        return list.size() == 0 || list.stage == ListAccess::Stage::transferring;
    if (status != WEFT_ERR_RANGE)
        return true;
    wire::Reader in(tail);
    const auto index = in.get<std::uint64_t>();
    if (!in.ok() || index >= list.ranges.size())
        return false;
    list.whole->result.lost = index;
    return true;
}

} // namespace weft::proto
