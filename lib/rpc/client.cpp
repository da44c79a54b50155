// SPDX-License-Identifier: BSD-3-Clause
#include "rpc/client.hpp"

#include "core/internal_messages.hpp"
#include "core/post_common.hpp"
#include "proto/msg/receive.hpp"
#include "proto/msg/withdrawal.hpp"
#include "runtime/unwinding.hpp"
#include "wire/call.hpp"

namespace weft::rpc {
namespace {

using core::refuse;

/// No server is killed and started again sooner.
constexpr Duration trust_in_answer = std::chrono::milliseconds(50);

/// Takes the rest of a reply whose call has ended.
class Sink final : public ByteConsumer {
    void consume(std::size_t /*offset*/, Bytes /*piece*/) noexcept override {}
};

bool has_begun(const proto::Send &request)
{
    return request.phase != proto::Send::Phase::unsent || request.result.status == WEFT_OK;
}

Status status_of_reply(std::uint64_t code, Status received)
{
    if (code == 0 || (received != WEFT_OK && received != WEFT_ERR_TRUNCATED)) [[likely]]
        return received;
    return code == wire::unknown_method ? WEFT_ERR_METHOD : WEFT_ERR_SERVER;
}

bool is_valid(const weft_call_op &op)
{
    return (op.flags & ~WEFT_MORE) == 0 && (op.request || op.request_length == 0) &&
           (op.reply || op.reply_room == 0);
}

} // namespace

Client::Client(core::Endpoint &owner)
    : InternalProtocol(owner),
      now_(*owner.worker.runtime.clock,
           owner.worker.runtime.clock == &owner.worker.runtime.steady_clock)
{
    owner.client = this;
}

inline bool Client::is_trusted(const proto::Connection &connection) const
{
    return now_.get() - connection.liveness.answered_at <= trust_in_answer;
}

inline void Client::note_answer(proto::Connection &connection) const
{
    connection.liveness.answered_at = endpoint_.worker.slow_timer.caught_up_at();
}

[[gnu::flatten]] Status Client::call(const weft_call_op &op)
{
    core::Worker &worker = endpoint_.worker;
    if (now_.update() && now_.get() >= worker.slow_timer.next_tick()) [[unlikely]] {
        worker.slow_timer.read_clock_next_poll(); // The server's close may be waiting.
        poll_worker();
    }
    if (pending_ == WEFT_MAX_CALLS || endpoint_.sent->is_at_limit()) [[unlikely]]
        return WEFT_AGAIN;
    if (!endpoint_.engine.blocks.reserve(4)) [[unlikely]]
        return refuse(endpoint_.engine.shortage());

    const proto::Route *route = endpoint_.route_to(PeerId{op.peer});
    if (!route || !is_valid(op) || op.request_length > WEFT_MAX_IN_PLACE ||
        !is_trusted(*route->connection) || (!probes_.empty() && is_probing(PeerId{op.peer})) ||
        !core::send_at_once(*route->connection, wire::request_tag(next_id_), op.method,
                            {static_cast<const std::byte *>(op.request), op.request_length}))
        [[unlikely]]
        return hold_or_queue(op);
    // The rest is done while the request is on its way.
    proto::Connection &connection = *route->connection;
    core::flush_unless_more(connection, op.flags);
    Call &call = create_call(op, connection.peer);
    call.has_left = true;
    await_reply(call, connection);
    return WEFT_QUEUED;
}

[[gnu::noinline]] void Client::poll_worker() { endpoint_.worker.progress(); }
[[gnu::noinline]] bool Client::is_probing(PeerId peer) const { return probes_.contains(peer); }

Client::Call &Client::create_call(const weft_call_op &op, PeerId peer)
{
    static_assert(sizeof(Call) <= proto::block_size && std::is_trivially_destructible_v<Call>);
    Call &call = *new (endpoint_.engine.blocks.take()) Call(*this);
    call.result.context = op.context;
    call.result.buffer = op.reply;
    call.result.length = op.reply_room;
    call.result.tag = op.method;
    call.result.peer = static_cast<weft_peer>(peer);
    calls_.push_back(call);
    ++pending_;
    if (op.timeout_ms != 0) {
        call.deadline = now_.get() + RecentTime::max_age + std::chrono::milliseconds(op.timeout_ms);
        if (!is_due_by(call.deadline)) [[unlikely]]
            schedule_at(call.deadline);
    }
    return call;
}

void Client::await_reply(Call &call, const proto::Connection &connection)
{
    const MutableBytes room(static_cast<std::byte *>(call.result.buffer), call.result.length);
    call.reply = core::create_receive(endpoint_, room, call.handler);
    core::post_receive(endpoint_, *call.reply, connection.peer, wire::reply_tag(next_id_++), 0);
}

[[gnu::noinline]] Status Client::hold_or_queue(const weft_call_op &op)
{
    if (const Result<> known = check_flags(op.flags, WEFT_MORE); !known || !is_valid(op))
        return refuse(known ? Error{WEFT_ERR_INVALID, "`request` or `reply` is null; null goes "
                                                      "only with a length of 0"}
                            : known.error());
    PeerId peer{op.peer};
    if (const Status reached = endpoint_.reach(peer); reached < 0)
        return reached;
    proto::Connection &connection = *endpoint_.routes[slot_of(peer)].connection;
    const Result<Probe *> probe = probe_for(PeerId{op.peer}, connection);
    if (!probe)
        return refuse(probe.error());
    if (connection.tx.backlog_length + (*probe ? (*probe)->held_count : 0) >= proto::max_backlog)
        return WEFT_AGAIN;

    Call &call = create_call(op, peer);
    call.buffer.set(const_cast<void *>(op.request), op.request_length);
    if (*probe) {
        call.held_by = *probe;
        call.held_by->held.push_back(call);
        ++call.held_by->held_count;
    } else {
        queue_request(call, connection);
        core::flush_unless_more(connection, op.flags);
    }
    return WEFT_QUEUED;
}

void Client::queue_request(Call &call, proto::Connection &connection)
{
    const Bytes request(static_cast<const std::byte *>(call.buffer.start()), call.buffer.size());
    call.request = core::create_send(connection, wire::request_tag(next_id_), call.result.tag,
                                     request, &call.handler);
    call.request->is_revocable = call.request->is_unlimited = true;
    proto::enqueue(connection, *call.request, false);
    call.result.peer = static_cast<weft_peer>(connection.peer); // It may have had a second name.
    await_reply(call, connection);
}

/// Null if the connection needs none.
Result<Client::Probe *> Client::probe_for(PeerId named, const proto::Connection &connection)
{
    // The two differ once `named` has turned out to be a second name of the server.
    for (const PeerId peer : {named, connection.peer})
        if (const auto under_way = probes_.find(peer); under_way != probes_.end())
            return &under_way->second;
    if (is_trusted(connection))
        return nullptr;
    Probe &probe = probes_.try_emplace(connection.peer, *this, connection.peer).first->second;
    probe.may_retry = connection.received != 0 || connection.sent.unanswered() != 0;
    const Status status = send_probe(probe, connection);
    if (status >= 0)
        return &probe;
    probes_.erase(connection.peer);
    return Error{status, core::last_error.c_str()};
}

Status Client::send_probe(Probe &probe, const proto::Connection &connection)
{
    return send({connection.peer, wire::request_tag(wire::probe_id)}, {}, &probe, WEFT_ARRIVED);
}

void Client::Probe::finished(const weft_completion &result) noexcept
{
    client.end_probe(*this, result.status);
}

void Client::end_probe(Probe &probe, Status status)
{
    PeerId peer = probe.peer;
    proto::Connection *connection = status == WEFT_OK ? connection_to(peer) : nullptr;
    if (connection)
        note_answer(*connection);
    else if (status == WEFT_OK) // It has failed since.
        status = WEFT_ERR_PEER_GONE;

    if (status == WEFT_ERR_PEER_GONE && std::exchange(probe.may_retry, false) &&
        !probe.held.empty()) {
        const auto retry = [&] {
            if (endpoint_.reach(peer) >= 0 && send_probe(probe, *connection_to(peer)) >= 0)
                status = WEFT_QUEUED;
        };
        if (if_memory_allows(retry) && status == WEFT_QUEUED)
            return;
    }
    while (Call *call = probe.held.front()) {
        unhold(*call);
        if (connection && endpoint_.engine.blocks.reserve(2))
            queue_request(*call, *connection);
        else
            report(*call, connection ? WEFT_ERR_RESOURCE : status);
    }
    if (connection)
        connection->channel->flush();
    probes_.erase(PeerId(probe.peer));
}

std::size_t Client::held() const
{
    std::size_t count = 0;
    for (const auto &[peer, probe] : probes_)
        count += probe.held_count;
    return count;
}

void Client::unhold(Call &call)
{
    Probe &probe = *std::exchange(call.held_by, nullptr);
    probe.held.remove(call);
    --probe.held_count;
}

[[gnu::flatten]] proto::Completions *Client::take(proto::Connection &from, wire::EagerFrame frame,
                                                  std::uint64_t tag, weft_completion &done) noexcept
{
    proto::MatchQueues &queues = endpoint_.matcher(wire::Label::internal);
    auto *receive = static_cast<proto::Receive *>(queues.posted.find({tag, from.peer}));
    const Bytes reply = frame.payload();
    if (!receive || reply.size() > receive->buffer.size() || frame.data() != 0) [[unlikely]]
        return nullptr;
    Call &call = static_cast<Handler *>(receive->context)->call;
    if (call.request) [[unlikely]]
        return nullptr;
    copy_bytes(receive->buffer.contiguous(), reply.data(), reply.size());
    done = {.context = call.result.context,
            .buffer = call.result.buffer,
            .length = reply.size(),
            .lost = 0,
            .tag = call.result.tag,
            .data = 0,
            .peer = call.result.peer,
            .flags = WEFT_CALL,
            .status = WEFT_OK};
    proto::count(endpoint_.counters.send, WEFT_OK);

    endpoint_.withdraw(queues, *receive);
    --endpoint_.receives_pending;
    unlist(call);
    endpoint_.engine.blocks.give_back(receive);
    endpoint_.engine.blocks.give_back(&call);
    note_answer(from);
    from.charge(wire::CreditType::bytes, wire::cost_in_bytes(reply.size()));
    return endpoint_.sent;
}

void Client::Handler::finished(const weft_completion &result) noexcept
{
    if ((result.flags & WEFT_RECV) != 0)
        return client.on_reply(call, result);
    call.has_left = has_begun(*std::exchange(call.request, nullptr));
    if (!call.reply) // It has only been waiting for this buffer.
        client.report(call, call.result.status);
    else if (result.status != WEFT_OK)
        client.end(call, result.status);
}

void Client::on_reply(Call &call, const weft_completion &result)
{
    call.reply = nullptr;
    call.result.length = result.length;
    call.result.lost = result.lost;
    call.result.data = result.data;
    call.result.status = status_of_reply(result.data, result.status);
    if (proto::Connection *connection = connection_to(PeerId{result.peer});
        connection && (result.status == WEFT_OK || result.status == WEFT_ERR_TRUNCATED))
        note_answer(*connection);
    end(call, call.result.status);
}

bool Client::end(Call &call, Status status)
{
    if (call.reply && call.reply->jobs != 0)
        return false;
    if (proto::Send *request = call.request) [[unlikely]] {
        call.has_left = has_begun(*request);
        if (request->result.status == WEFT_QUEUED && !proto::revoke(*request))
            return false;
        request->result.context = nullptr;
        call.request = nullptr;
    }
    if (proto::Receive *reply = call.reply) [[unlikely]] {
        static constinit Sink sink;
        reply->context = reply->result.context = nullptr;
        if (List<match::Posted, match::Posted>::is_listed(*reply))
            proto::fail_posted(endpoint_, endpoint_.matcher(wire::Label::internal), *reply, status);
        else
            reply->buffer.set_consumer(sink, reply->buffer.size());
    }
    report(call, status);
    return true;
}

void Client::report(Call &call, Status status)
{
    unlist(call);
    weft_completion &done = call.result;
    done.flags = WEFT_CALL;
    done.status = status;
    if (status != WEFT_OK && status != WEFT_ERR_TRUNCATED && status != WEFT_ERR_SERVER)
        [[unlikely]] {
        done.length = done.lost = done.data = 0;
        done.flags |= call.has_left && status != WEFT_ERR_METHOD ? 0 : WEFT_NOT_RUN;
    }
    endpoint_.report(call, *endpoint_.sent, endpoint_.counters.send);
}

void Client::unlist(Call &call)
{
    if (call.is_indexed) [[unlikely]]
        unindex(call);
    if (call.held_by) [[unlikely]]
        unhold(call);
    calls_.remove(static_cast<proto::Operation &>(call));
    --pending_;
}

Client::Call *Client::first_without(auto Call::*member) const
{
    Call *first = nullptr;
    for (Call *call = calls_.back(); call && !(call->*member); call = calls_.before(*call))
        first = call;
    return first;
}

void Client::index_contexts()
{
    for (Call *call = first_without(&Call::is_indexed); call; call = calls_.after(*call)) {
        by_context_.insert(*call);
        call->is_indexed = true;
    }
}

bool Client::sort_deadlines()
{
    index_contexts();
    return if_memory_allows([&] {
        for (Call *call = first_without(&Call::sorted); call; call = calls_.after(*call))
            call->sorted = deadlines_.emplace_hint(deadlines_.end(), call->deadline, call);
    });
}

[[gnu::noinline]] void Client::unindex(Call &call)
{
    by_context_.remove(call);
    if (call.sorted)
        deadlines_.erase(*call.sorted);
}

void Client::run() noexcept
{
    const Instant now = endpoint_.worker.runtime.clock->now();
    bool is_behind = !sort_deadlines();
    auto next = deadlines_.begin();
    while (next != deadlines_.end() && next->first <= now)
        is_behind |= !end(*next++->second, WEFT_ERR_TIMEOUT);
    if (is_behind || (next != deadlines_.end() && next->first != Instant::max()))
        schedule_at(is_behind ? now : next->first);
}

bool Client::cancel_for_user(const void *context)
{
    index_contexts();
    return by_context_.take_one(ByContext::key(context),
                                [this](Call &call) { return end(call, WEFT_ERR_CANCELED); });
}

void Client::connection_replaced(PeerId peer, Status status)
{
    for (Call &call : calls_)
        if (call.reply && PeerId{call.result.peer} == peer)
            end(call, status);
}

void Client::release_for_close()
{
    for (Call &call : calls_)
        end(call, WEFT_ERR_CANCELED);
    // Closing need not wait for a server to confirm a probe.
    for (auto &[peer, probe] : probes_) {
        cancel(probe);
        if (proto::Connection *connection = connection_to(peer))
            for (proto::Send &send : connection->tx.confirming)
                if (send.result.context == &probe)
                    proto::complete(*connection, send, WEFT_ERR_CANCELED);
    }
}

} // namespace weft::rpc
