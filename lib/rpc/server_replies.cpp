// SPDX-License-Identifier: BSD-3-Clause
// What the user does with a request, and its end.
#include "core/internal_messages.hpp"
#include "core/post_common.hpp"
#include "proto/msg/message.hpp"
#include "rpc/server.hpp"
#include "wire/call.hpp"

namespace weft::rpc {

using core::refuse;

[[gnu::noinline]] static Status refuse_reply(const weft_reply_op &op)
{
    const Result<> known = check_flags(op.flags, WEFT_MORE);
    return refuse(
        known ? Error{WEFT_ERR_INVALID, "the reply is null; null goes only with a length of 0"}
              : known.error());
}

Server::Request *Server::find(std::uint64_t handle)
{
    Request *request = handles_.find(handle);
    return request && request->state == Request::State::reported ? request : nullptr;
}

[[gnu::noinline]] Status Server::refuse_handle(std::uint64_t handle)
{
    if (handles_.find(handle))
        return refuse(
            {WEFT_ERR_BUSY, "the request is being fetched; wait until it is reported again"});
    return refuse({WEFT_ERR_INVALID,
                   "the request is stale or not of this endpoint; reply to each request once"});
}

Status Server::fetch(std::uint64_t handle, MutableBytes room)
{
    Request *request = find(handle);
    if (!request)
        return refuse_handle(handle);
    if (!request->unfetched)
        return refuse({WEFT_ERR_INVALID, "the request is already in its `buffer`; fetch only one "
                                         "that has `lost` bytes"});
    if (!room.data() || room.size() < request->unfetched->length)
        return refuse(make_error(WEFT_ERR_INVALID,
                                 "the request has {} bytes and the buffer only {}; give a larger "
                                 "one, or refuse the request with weft_reply",
                                 request->unfetched->length, room.data() ? room.size() : 0));
    if (!endpoint_.engine.blocks.reserve(2))
        return refuse(endpoint_.engine.shortage());
    request->completion = endpoint_.engine.create<proto::Operation>();
    request->state = Request::State::fetching;
    proto::Message &message = *std::exchange(request->unfetched, nullptr);
    proto::account(message, -1);
    proto::deliver(message, *core::create_receive(endpoint_, room, *request));
    return WEFT_QUEUED;
}

[[gnu::flatten]] Status Server::reply(const weft_reply_op &op)
{
    if ((op.flags & ~WEFT_MORE) != 0 || (!op.buffer && op.length != 0)) [[unlikely]]
        return refuse_reply(op);
    Request *request = find(op.request);
    return request ? answer(*request, op, op.code) : refuse_handle(op.request);
}

proto::Connection *Server::connection_of(const Request &request) const
{
    const proto::Route *route = endpoint_.route_to(request.peer);
    if (route && route->connection->serial == request.connection) [[likely]]
        return route->connection;
    const auto &all = endpoint_.worker.connections;
    const auto found = all.find(request.connection);
    return found == all.end() || found->second->failed() ? nullptr : found->second;
}

Status Server::answer(Request &request, const weft_reply_op &op, std::uint64_t code)
{
    if (proto::Connection *client = connection_of(request)) [[likely]] {
        if (!core::send_at_once(*client, wire::reply_tag(request.call_id), code,
                                {static_cast<const std::byte *>(op.buffer), op.length}))
            [[unlikely]]
            return queue_reply(request, *client, code, op);
        core::flush_unless_more(*client, op.flags);
    }
    release(request);
    return WEFT_OK;
}

[[gnu::noinline]] Status Server::queue_reply(Request &request, proto::Connection &client,
                                             std::uint64_t code, const weft_reply_op &op)
{
    Bytes bytes(static_cast<const std::byte *>(op.buffer), op.length);
    const bool is_copied = bytes.size() <= WEFT_MAX_IN_PLACE;
    Pool *pool = pool_for(is_copied ? bytes.size() : 0);
    if (!endpoint_.engine.blocks.reserve(is_copied ? 1 : 2) || (pool && !pool->reserve(1)))
        return refuse(pool == &buffers_ ? buffers_.shortage() : endpoint_.engine.shortage());
    if (is_copied) {
        std::array<std::byte, WEFT_MAX_IN_PLACE> kept; // The reply may lie in the request's buffer.
        copy_bytes(kept.data(), bytes.data(), bytes.size());
        resize(request, bytes.size());
        copy_bytes(request.bytes.data(), kept.data(), bytes.size());
        bytes = request.bytes;
    } else if (endpoint_.sent->is_at_limit()) {
        return WEFT_AGAIN;
    } else {
        request.completion = endpoint_.engine.create<proto::Operation>();
        request.completion->result = {.context = op.context,
                                      .buffer = nullptr,
                                      .length = op.length,
                                      .lost = 0,
                                      .tag = request.method,
                                      .data = op.request,
                                      .peer = static_cast<weft_peer>(request.peer),
                                      .flags = WEFT_SEND,
                                      .status = WEFT_OK};
    }
    close_request(request);
    request.state = is_copied ? Request::State::replying : Request::State::lending;
    proto::Send &send =
        *core::create_send(client, wire::reply_tag(request.call_id), code, bytes, &request);
    send.is_unlimited = true;
    proto::enqueue(client, send, false);
    core::flush_unless_more(client, op.flags);
    return is_copied ? WEFT_OK : WEFT_QUEUED;
}

void Server::close_request(Request &request)
{
    if (request.state == Request::State::reported || request.state == Request::State::fetching)
        handles_.remove(request.handle);
    if (proto::Message *message = std::exchange(request.unfetched, nullptr)) [[unlikely]]
        proto::discard_kept(*message, endpoint_.closing);
}

void Server::release(Request &request)
{
    close_request(request);
    resize(request, 0);
    Caller &caller = request.caller;
    if (request.completion) [[unlikely]]
        endpoint_.engine.blocks.give_back(request.completion);
    endpoint_.engine.blocks.give_back(&request);
    --admitted_;
    --caller.admitted;
    if (waiting_ != 0) [[unlikely]]
        wake(caller);
}

[[gnu::noinline]] void Server::resize_in_pools(Request &request, std::size_t length)
{
    const auto size_in = [&](const Pool *pool) -> std::size_t {
        return pool == &buffers_ ? std::size_t{WEFT_MAX_IN_PLACE} : sizeof(proto::Chunk);
    };
    if (Pool *old = pool_for(request.bytes.size())) {
        old->give_back(request.bytes.data());
        buffered_ -= size_in(old);
    }
    Pool *pool = pool_for(length);
    buffered_ += pool ? size_in(pool) : 0;
    request.bytes = {pool ? static_cast<std::byte *>(pool->take()) : request.room.data(), length};
}

} // namespace weft::rpc
