// SPDX-License-Identifier: BSD-3-Clause
#include "proto/service.hpp"

#include "proto/access.hpp"
#include "proto/failure.hpp"

namespace weft::proto {
namespace {

using Kind = wire::Access::Kind;

bool is_well_formed(const wire::Access &request)
{
    if (!request.is_atomic())
        return request.kind == Kind::write || request.kind == Kind::read;
    const AtomicType *type = atomic_type(request.op, request.element);
    return type && request.length <= WEFT_MAX_ATOMIC && request.length % type->size == 0 &&
           (request.op != WEFT_OP_LOAD || request.fetches());
}

bool lets_peer_in(const link::Channel &channel)
{
    return channel.window.admits_peer() || channel.reaches_regions;
}

Status check(const Region *region, const wire::Access &request)
{
    if (!region || region->revoked)
        return WEFT_ERR_KEY;
    if (!region->bounds.allows(rights_for(request)))
        return WEFT_ERR_RIGHTS;
    if (!region->bounds.holds(request.offset, request.length))
        return WEFT_ERR_RANGE;
    if (request.is_atomic() &&
        !atomic_types[request.element].is_aligned(region->at(request.offset)))
        return WEFT_ERR_ALIGNMENT;
    return WEFT_OK;
}

/// The bytes that it names. Empty if it has failed, which it does here if the region was closed.
std::optional<Room> locate(Engine &engine, Service &service)
{
    if (service.status != WEFT_OK)
        return {};
    const Region *region = engine.regions.find(service.request.key);
    if (region && !region->revoked && region->bounds.serial == service.request.serial)
        return Room(region->at(service.request.offset), service.request.length);
    service.status = WEFT_ERR_KEY;
    return {};
}

void destroy(Engine &engine, Service &service)
{
    service.stash.release(engine.chunks);
    engine.blocks.give_back(&service);
}

/// The operands are in the stash, or all in the last piece.
void apply_atomic(Engine &engine, Service &service, Room target, Bytes last_piece)
{
    const wire::Access &request = service.request;
    std::array<std::byte, std::size_t{2} * WEFT_MAX_ATOMIC> joined;
    service.stash.for_each_piece([&](std::size_t offset, Bytes piece) {
        copy_bytes(&joined[offset], piece.data(), piece.size());
    });
    const Bytes payload =
        service.stash.reserved() == 0 ? last_piece : Bytes(joined).first(service.stash.reserved());
    service.stash.release(engine.chunks);
    service.stash.reserve(engine.chunks, request.fetched_length());

    std::array<std::byte, WEFT_MAX_ATOMIC> old_values;
    atomic_types[request.element].apply(weft_operator(request.op),
                                        arrays_in(payload, target, old_values.data()));
    service.stash.append(Bytes(old_values).first(request.fetched_length()));
}

void report_data(Connection &connection, const wire::Access &request, Room target)
{
    // No one may be left to read them, and the answers must go out.
    if (connection.scope.closing && connection.scope.received.is_crowded())
        return;
    auto *notice = connection.engine.create<Operation>();
    notice->result = {.context = connection.scope.context,
                      .buffer = target.data(),
                      .length = request.length,
                      .lost = 0,
                      .tag = request.key,
                      .data = request.data,
                      .peer = static_cast<weft_peer>(connection.peer),
                      .flags = WEFT_REMOTE | completion_flags(request),
                      .status = WEFT_OK};
    connection.scope.received.push(*notice);
}

void count_service(const Scope &scope, const Service &service)
{
    count(service.request.fetches() ? scope.counters.remote_read : scope.counters.remote_write,
          service.status);
}

bool is_streamed(const Service &service)
{
    return service.request.kind == Kind::read && service.request.fetched_length() != 0;
}

void queue_answer(Connection &connection, Service &service)
{
    service.moved = 0;
    if (!is_streamed(service))
        count_service(connection.scope, service);
    connection.wake();

    Service *last = connection.served.back();
    const auto is_bare = [](const Service &one) {
        return one.status == WEFT_OK && one.request.fetched_length() == 0;
    };
    if (last && is_bare(*last) && is_bare(service)) {
        ++last->count;
        last->cost += service.cost;
        last->request.flags |= service.request.flags & wire::Access::has_data;
        destroy(connection.engine, service);
    } else {
        connection.served.push_back(service);
    }
}

void take_piece(Connection &connection, Service &service, Bytes piece)
{
    const wire::Access &request = service.request;
    const std::optional<Room> target = locate(connection.engine, service);
    if (service.stash.reserved() != 0)
        service.stash.append(piece);
    else if (target && request.kind == Kind::write)
        store_in_region(target->data() + service.moved, piece);
    service.moved += piece.size();
    if (service.moved < payload_length(request))
        return;

    if (request.is_done()) // It stands, even if the region has been closed since.
        service.status = WEFT_OK;
    else if (target && request.is_atomic())
        apply_atomic(connection.engine, service, *target, piece);
    if (service.status == WEFT_OK && (request.flags & wire::Access::has_data) != 0)
        report_data(connection, request, target.value_or(Room()));
    if (target && (rights_for(request) & WEFT_WRITE) != 0)
        count(service.writes, WEFT_OK);
    queue_answer(connection, *std::exchange(connection.serving, nullptr));
}

/// False if some are left. `written` counts the poll's bytes.
bool write_fetched(Connection &connection, Service &service, std::size_t &written)
{
    std::array<weft_segment, WEFT_MAX_SEGMENTS> pieces;
    std::size_t count = 0;
    const auto add = [&](std::size_t, Room piece) {
        pieces[count++] = {piece.data(), piece.size()};
    };
    if (!is_streamed(service))
        service.stash.for_each_piece(add);
    else if (const std::optional<Room> source = locate(connection.engine, service))
        add(0, *source);

    const std::size_t length = service.status == WEFT_OK ? service.request.fetched_length() : 0;
    while (service.moved < length) {
        const std::size_t before = service.moved;
        if (written >= max_bytes_per_poll ||
            !connection.write_payload(nullptr, wire::Fetched{}, {pieces.data(), count},
                                      service.moved, length))
            return false;
        written += service.moved - before;
    }
    return true;
}

} // namespace

void on_access(Connection &connection, const wire::Access &request, Bytes piece)
{
    if (connection.serving || !is_well_formed(request) ||
        (request.is_done() && !lets_peer_in(*connection.channel)) ||
        piece.size() > payload_length(request) ||
        connection.served_cost + request.cost() > wire::access_window) {
        violation(connection, "an access that is malformed, out of turn, or one too many");
        return;
    }
    connection.served_cost += request.cost();
    Engine &engine = connection.engine;
    Service *service = connection.serving = engine.create<Service>();
    service->request = request;
    const bool in_pieces = request.is_atomic() && piece.size() < payload_length(request);
    service->stash.reserve(engine.chunks, in_pieces ? payload_length(request) : 0);
    const Region *region = engine.regions.find(request.key);
    if (region && (request.flags & (wire::Access::done | wire::Access::begun)) == 0)
        service->request.serial = region->bounds.serial;
    service->writes = region && region->writes ? &region->writes->counts : nullptr;
    service->status = check(region, request);
    service->cost = request.cost();
    take_piece(connection, *service, piece);
}

void on_access_data(Connection &connection, Bytes piece)
{
    Service *service = connection.serving;
    if (!service || piece.size() > payload_length(service->request) - service->moved)
        violation(connection, "bytes that belong to no access");
    else
        take_piece(connection, *service, piece);
}

bool write_answers(Connection &connection)
{
    const Scope &scope = connection.scope;
    std::size_t written = 0;
    while (Service *service = connection.served.front()) {
        // Without its answers the peer's window closes, which bounds the unread completions.
        if ((service->request.flags & wire::Access::has_data) != 0 && scope.received.is_crowded() &&
            !scope.closing)
            return false;
        if (!write_fetched(connection, *service, written) ||
            !connection.write(wire::Answer{service->count, service->status}))
            return false;
        if (is_streamed(*service))
            count_service(scope, *service);
        connection.served_cost -= service->cost;
        destroy(connection.engine, *connection.served.pop_front());
    }
    return true;
}

void drop_services(Connection &connection)
{
    const auto drop = [&](Service &service, bool counted) {
        service.status = connection.status;
        if (!counted)
            count_service(connection.scope, service);
        destroy(connection.engine, service);
    };
    if (Service *service = std::exchange(connection.serving, nullptr))
        drop(*service, false);
    while (Service *service = connection.served.pop_front())
        drop(*service, !is_streamed(*service));
}

} // namespace weft::proto
