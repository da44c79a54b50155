// SPDX-License-Identifier: BSD-3-Clause
// Reads and writes that a network card does.
#include "proto/failure.hpp"
#include "proto/msg/rendezvous.hpp"
#include "proto/rma/initiator.hpp"
#include "runtime/unwinding.hpp"
#include "runtime/valgrind.hpp"

namespace weft::proto {
namespace {

/// Past it, a connection forgets them all and asks again.
constexpr std::size_t max_locations = 1024;

/// A long access is worth a round trip; a short one goes as a message meanwhile.
std::optional<Step> request_rkey(Connection &connection, const wire::RmaHeader &request)
{
    std::optional<std::uint64_t> &asked = connection.rma.locations.asked;
    if (!asked && connection.write(wire::Locate{request.key}))
        asked = request.key;
    if (request.length < connection.thresholds.rendezvous_from)
        return {};
    return asked ? Step::awaits_peer : Step::next_poll;
}

/// What a card does goes uncounted.
const link::MemoryRegistration *registration_of(Region &region, const Connection &connection)
{
    const auto &counters = connection.scope.counters;
    if (region.writes || counters.remote_read || counters.remote_write)
        return nullptr;
    if (!region.registration) {
        const weft_segment memory{region.memory, region.bounds.length};
        region.registration = connection.channel->register_region({region.memory, memory.length},
                                                                  region.bounds.rights);
        if (*region.registration &&
            region.bounds.allows(WEFT_WRITE)) // Nothing will tell of a write.
            mark_initialised({&memory, 1}, memory.length);
    }
    return *region.registration;
}

} // namespace

std::optional<Step> offload(Connection &connection, RmaRequest &access)
{
    wire::RmaHeader &request = access.request;
    if (request.is_atomic() || request.length == 0)
        return {};
    const auto found = connection.rma.locations.known.find(request.key);
    if (found == connection.rma.locations.known.end())
        return request_rkey(connection, request);
    const auto &[bounds, description] = found->second;
    const bool is_of_list = (request.flags & wire::RmaHeader::begun) != 0;
    if (description.empty() || (is_of_list && bounds.serial != request.serial))
        return {};
    if (!bounds.allows(rights_for(request)) || !bounds.holds(request.offset, request.length)) {
        // The key may be another region's by now.
        connection.rma.locations.known.erase(found);
        access.phase = RmaRequest::Phase::returned;
        return {};
    }

    // A short one does not wait for room: as a message it costs no more, unless many follow.
    const bool waits = is_of_list || request.length >= connection.thresholds.rendezvous_from;
    if (connection.engine.rendezvous.full())
        return waits ? Step::next_poll : std::optional<Step>();
    const link::StartedCopy copy = connection.channel->start_rma(
        description, request.offset - bounds.base, access.buffer.segments(),
        request.fetches() ? link::Direction::read : link::Direction::write);
    if (copy.outcome == link::StartedCopy::Outcome::busy && waits)
        return Step::awaits_peer;
    if (copy.outcome != link::StartedCopy::Outcome::started)
        return {};
    request.serial = bounds.serial;
    access.phase = RmaRequest::Phase::offloaded;
    --connection.tx.backlog_length;
    connection.rma.offloaded.push_back(*connection.tx.backlog.pop_front());
    submit(connection, access, *copy.transfer);
    return Step::written;
}

void offload_ended(Connection &connection, RmaRequest &access, link::Transfer::State state)
{
    wire::RmaHeader &request = access.request;
    const bool done = state == link::Transfer::State::done;
    if (done && request.fetches())
        mark_initialised(access.buffer.segments(), request.length);
    if (done && (request.flags & wire::RmaHeader::has_data) == 0)
        return complete(connection, access, WEFT_OK);
    if (done)
        request.flags |= wire::RmaHeader::done;
    else
        connection.rma.locations.known.erase(request.key);
    if (state == link::Transfer::State::failed_partially)
        request.flags |= wire::RmaHeader::begun;

    // Before any fence, which was waiting for it, but not into the middle of another.
    connection.rma.offloaded.remove(access);
    access.phase = RmaRequest::Phase::returned;
    Outgoing *place = nullptr;
    for (Outgoing *next = connection.tx.backlog.front();
         next && next->phase != RmaRequest::Phase::unsent;
         next = connection.tx.backlog.after(*next))
        place = next;
    connection.tx.backlog.insert_after(place, access);
    ++connection.tx.backlog_length;
    connection.schedule_transmit();
}

void on_located(Connection &connection, const wire::Located &located, Bytes description)
{
    RemoteRegionCache &locations = connection.rma.locations;
    const std::optional<std::uint64_t> key = std::exchange(locations.asked, std::nullopt);
    if (!key || description.size() > link::max_description) {
        violation(connection, "a location that is too long, or was not asked for");
        return;
    }
    if (locations.known.size() == max_locations)
        locations.known.clear();
    // Or else it is asked for again.
    if_memory_allows([&] {
        locations.known[*key] = {{located.base, located.length, located.rights, located.serial},
                                 {description.begin(), description.end()}};
    });
    connection.schedule_transmit();
}

void on_locate(Connection &connection, const wire::Locate &locate)
{
    if (std::exchange(connection.rma.locations.owed, locate.key))
        violation(connection, "a second request for a location");
    connection.schedule_transmit();
}

bool write_location(Connection &connection)
{
    std::optional<std::uint64_t> &key = connection.rma.locations.owed;
    if (!key)
        return true;
    wire::Located located{};
    Bytes description;
    Region *region = connection.engine.regions.find(*key);
    if (const link::MemoryRegistration *registration =
            region ? registration_of(*region, connection) : nullptr) {
        const link::Bounds &bounds = region->bounds;
        located = {bounds.base, bounds.length, bounds.rights, bounds.serial};
        description = registration->description();
    }
    if (!connection.write(located, description))
        return false;
    key.reset();
    return true;
}

} // namespace weft::proto
