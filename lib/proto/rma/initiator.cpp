// SPDX-License-Identifier: BSD-3-Clause
#include "proto/rma/initiator.hpp"

#include "proto/failure.hpp"
#include "proto/msg/segment.hpp"
#include "proto/rma/list_initiator.hpp"
#include "runtime/text.hpp"

namespace weft::proto {
namespace {

using Phase = RmaRequest::Phase;

enum class Direct { done, unfinished, waits_for_atomics, impossible };

bool is_remote_atomic(const wire::RmaHeader &request)
{
    return request.is_atomic() && !request.is_done();
}

Direct apply_directly(const Connection &connection, const RmaRequest &access, MutableBytes target)
{
    const wire::RmaHeader &request = access.request;
    const AtomicType &type = atomic_types[request.element];
    if (!type.lock_free || !type.is_aligned(target.data()) || access.result_parts != 0)
        return Direct::impossible;
    if (connection.rma.atomics_out != 0)
        return Direct::waits_for_atomics;
    std::array<std::byte, std::size_t{2} * WEFT_MAX_ATOMIC> room;
    const MutableBytes payload = MutableBytes(room).first(access.buffer.size());
    gather(payload, access.buffer.segments(), 0);
    type.apply(weft_operator(request.op), arrays_in(payload, target, access.old_values));
    return Direct::done;
}

Direct copy_directly(RmaRequest &access, MutableBytes target)
{
    if (access.request.is_list())
        return copy_list_directly(access, target.data()) ? Direct::done : Direct::unfinished;
    const MutableBytes piece =
        target.subspan(access.sent, std::min(target.size() - access.sent, max_direct_bytes));
    std::array<std::byte, sizeof(std::uint64_t)> word;
    if (access.request.fetches()) {
        scatter(access.buffer.segments(), access.sent, piece);
    } else if (piece.size() <= word.size()) {
        gather(MutableBytes(word).first(piece.size()), access.buffer.segments(), access.sent);
        store_in_region(piece.data(), Bytes(word).first(piece.size()));
    } else {
        gather(piece, access.buffer.segments(), access.sent);
    }
    access.sent += piece.size();
    return access.sent == target.size() ? Direct::done : Direct::unfinished;
}

Direct access_directly(const Connection &connection, RmaRequest &access)
{
    wire::RmaHeader &request = access.request;
    const link::PeerRegions &regions = connection.channel->peer_regions;
    const weft_range range =
        request.is_list() ? list_of(access).extent : weft_range{request.offset, request.length};
    const auto [start, serial] =
        regions.enter(request.key, range.offset, range.length, rights_for(request));
    if (!start)
        return Direct::impossible;
    const MutableBytes target(start, range.length);
    Direct outcome = Direct::impossible;
    if (std::exchange(request.serial, serial) == serial || access.phase == Phase::unsent)
        outcome = request.is_atomic() ? apply_directly(connection, access, target)
                                      : copy_directly(access, target);
    regions.leave();
    return outcome;
}

Step write_request(Connection &connection, RmaRequest &access)
{
    const wire::RmaHeader &request = access.request;
    const Segments payload = access.buffer.segments();
    const std::size_t length = payload_length(request);
    if (access.phase != Phase::segmenting) {
        if (!fits_rma_window(connection, request))
            return Step::awaits_peer;
        access.sent = 0;
        if (!connection.write_payload(nullptr, request, payload, access.sent, length))
            return Step::next_poll;
        access.phase = Phase::segmenting;
    }
    for (const std::size_t before = access.sent; access.sent < length;)
        if (access.sent - before >= max_bytes_per_poll ||
            !connection.write_payload(nullptr, wire::RmaData{}, payload, access.sent, length))
            return Step::next_poll;
    if (request.has_ranges() && !offer_list(connection, access))
        return Step::next_poll;

    dequeue(connection, access);
    access.phase = Phase::unanswered;
    access.fetched = 0;
    connection.rma.requests.push_back(access);
    connection.rma.requests_cost += request.cost();
    WEFT_ASSERT(connection.rma.requests_cost <= wire::rma_window);
    connection.rma.atomics_out += is_remote_atomic(request) ? 1U : 0U;
    return Step::written;
}

} // namespace

Step write_rma_request(Connection &connection, RmaRequest &access)
{
    wire::RmaHeader &request = access.request;
    if (access.phase == Phase::segmenting || access.phase == Phase::returned || request.is_done())
        return write_request(connection, access);
    if (connection.channel->supports_rma) {
        const std::optional<Step> step =
            request.is_list() ? offload_list(connection, access) : offload(connection, access);
        return step ? *step : write_request(connection, access);
    }

    switch (access_directly(connection, access)) {
    case Direct::impossible:
        if (access.phase == Phase::unsent)
            return write_request(connection, access);
        // If it is the peer that has gone half-way, the link is about to say so.
        if (!connection.channel->peer_regions.is_open())
            return Step::awaits_peer;
        complete(connection, access, WEFT_ERR_KEY);
        return Step::written;
    case Direct::waits_for_atomics:
        return Step::awaits_peer;
    case Direct::unfinished:
        access.phase = Phase::copying;
        return Step::next_poll;
    case Direct::done:
        break;
    }
    if ((request.flags & wire::RmaHeader::has_data) != 0 ||
        connection.channel->peer_regions.peer_has_counters()) {
        access.phase = Phase::copying;
        request.flags |= wire::RmaHeader::done;
        return write_request(connection, access);
    }
    complete(connection, access, WEFT_OK);
    return Step::written;
}

void on_rma_read_data(Connection &connection, Bytes piece)
{
    RmaRequest *access = connection.rma.requests.front();
    if (!access || piece.empty() ||
        piece.size() > access->request.fetched_length() - access->fetched) {
        violation(connection, "bytes that no read had asked for");
        return;
    }
    const weft_segment whole{access->old_values, access->request.length};
    const Segments old_values =
        access->result_parts == 0
            ? Segments(&whole, 1)
            : Segments(static_cast<const weft_segment *>(whole.base), access->result_parts);
    scatter(access->request.is_atomic() ? old_values : access->buffer.segments(), access->fetched,
            piece);
    access->fetched += piece.size();
}

void on_rma_ack(Connection &connection, const wire::RmaAck &answer, Bytes tail)
{
    const bool refused = (answer.status <= WEFT_ERR_KEY && answer.status >= WEFT_ERR_ALIGNMENT) ||
                         answer.status == WEFT_ERR_RESOURCE;
    for (std::uint32_t left = answer.count; left != 0; --left) {
        RmaRequest *access = connection.rma.requests.front();
        const bool whole = access && answer.status == WEFT_OK &&
                           access->fetched == access->request.fetched_length();
        if (!access || (!refused && !whole) ||
            (access->request.has_ranges() &&
             !accept_list_ack(*access, Status(answer.status), tail))) {
            violation(connection, "an unexpected RMA ack");
            return;
        }
        if (access->request.has_ranges()) // A fence takes the bytes to be in place after this.
            finish_reassembly(connection.engine);
        if (refused && connection.scope.closing)
            connection.scope.note_undelivered(
                connection, make_error(WEFT_ERR_KEY,
                                       "it refused an access; wait for completions to learn why"));
        if (refused) // What was true of that key may not be when it is next opened.
            connection.rma.locations.known.erase(access->request.key);
        connection.rma.requests_cost -= access->request.cost();
        WEFT_ASSERT(connection.rma.requests_cost >= 0);
        connection.rma.atomics_out -= is_remote_atomic(access->request) ? 1U : 0U;
        complete(connection, *access, static_cast<Status>(answer.status));
    }
}

} // namespace weft::proto
