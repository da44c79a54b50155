// SPDX-License-Identifier: BSD-3-Clause
// Opening an endpoint, and withdrawing what was posted on it. post_*.cpp have its data path.
#include "core/endpoint.hpp"

#include "core/datagram_endpoint.hpp"
#include "core/last_error.hpp"
#include "proto/fence.hpp"
#include "proto/msg/message.hpp"
#include "proto/msg/receive.hpp"
#include "proto/send.hpp"
#include "runtime/text.hpp"

namespace weft::core {
namespace {

using proto::Connection;

Result<> check(const Runtime &runtime, const Endpoint::Options &options)
{
    if (options.worker && (options.listen || &options.worker->runtime != &runtime))
        return Error{WEFT_ERR_INVALID, "an endpoint on a given worker has that worker's runtime "
                                       "and address; give `listen` when opening the worker"};
    for (const CompletionQueue *queue : {options.send_queue, options.recv_queue})
        if (queue && (&queue->worker != options.worker || queue->is_an_endpoints))
            return Error{WEFT_ERR_INVALID, "the completion queue is not one of the endpoint's "
                                           "worker; open it on that worker, and give both"};
    for (const Counter *counter : options.counters)
        if (counter && &counter->worker != options.worker)
            return Error{WEFT_ERR_INVALID, "the counter is not one of the endpoint's worker; open "
                                           "it on that worker, and give both"};
    if (options.receiver && &options.receiver->worker != options.worker)
        return Error{WEFT_ERR_INVALID,
                     "the receiver is not on the endpoint's worker; give its `worker`"};
    if (options.receiver &&
        (options.lend_limit != 0 || options.datagrams || !options.receiver->takes_receives() ||
         options.receiver->is_for_datagrams()))
        return Error{WEFT_ERR_INVALID, "the receiver must take posted receives, and neither "
                                       "endpoint can have `lend_limit` or WEFT_DATAGRAM"};
    if (options.lend_limit > WEFT_MAX_LENT)
        return make_error(WEFT_ERR_LIMIT, "`lend_limit` is ", int{WEFT_MAX_LENT}, " at most, not ",
                          options.lend_limit, "; claim longer messages");
    if (options.lend_minimum > options.lend_limit)
        return Error{WEFT_ERR_INVALID, "`lend_minimum` is above `lend_limit`; lower it"};
    if (options.datagrams && (options.lend_limit != 0 || options.peer_events))
        return Error{WEFT_ERR_INVALID, "a datagram endpoint lends no messages and watches no "
                                       "peers; leave out `lend_limit` and WEFT_PEER_EVENT"};
    return {};
}

} // namespace

Endpoint::Endpoint(std::unique_ptr<Worker> created, Worker &used, const Options &options)
    : OwnedObjects(std::move(created), used),
      MatchScope(used.engine, (options.send_queue ? *options.send_queue : own_queue).completions,
                 (options.recv_queue ? *options.recv_queue : own_queue).completions),
      worker(used), serial(used.endpoints_opened++),
      send_queue_(options.send_queue ? options.send_queue : &own_queue),
      recv_queue_(options.recv_queue ? *options.recv_queue : own_queue),
      receive_limit_(options.lend_limit == 0 && !options.receiver ? max_receives : 0),
      quick_limit_(options.datagrams ? 0 : receive_limit_), counters_(options.counters),
      peer_events_(options.peer_events)
{
    context = options.context;
    if (options.receiver)
        receiver = options.receiver;
    if (options.lend_limit != 0)
        buffered_recv = std::make_unique<proto::BufferedRecvPool>(
            worker.runtime.settings, options.lend_limit, options.lend_minimum);
    const auto counts = [this](std::size_t at) {
        return counters_[at] ? &counters_[at]->counts : nullptr;
    };
    counters = {counts(0), counts(1), counts(2), counts(3), counts(4), counts(5)};
    usual_role_ = counters.recv ? proto::Receive::Role::single : proto::Receive::Role::plain;
    bind(+1);
}

Endpoint::~Endpoint()
{
    // Its opening may have failed half-way.
    if (worker.endpoint(context_) == this) {
        stop_listening();
        worker.detach(context_);
    }
    bind(-1);
}

void Endpoint::bind(int change)
{
    const auto step = static_cast<std::size_t>(change);
    send_queue_->bindings += step;
    recv_queue_.bindings += step;
    for (Counter *counter : counters_)
        if (counter)
            counter->bindings += step;
    if (receiver != this)
        static_cast<Endpoint *>(receiver)->served_ += step;
    if (!own_worker)
        worker.dependants += step;
    if (counters.remote_read || counters.remote_write)
        engine.regions.directory.add_counting_endpoints(change);
}

Result<std::unique_ptr<Endpoint>> Endpoint::open(Runtime &runtime, const Options &options)
{
    if (const Result<> valid = check(runtime, options); !valid)
        return valid.error();
    Result<std::unique_ptr<Worker>> created =
        options.worker ? std::unique_ptr<Worker>() : Worker::open(runtime, options.listen);
    if (!created)
        return created.error();
    Worker &used = options.worker ? *options.worker : **created;
    std::unique_ptr<Endpoint> endpoint(new Endpoint(std::move(*created), used, options));
    const Result<ContextId> number = used.attach(*endpoint, options.number);
    if (!number)
        return number.error();
    endpoint->context_ = *number;
    if (options.datagrams)
        endpoint->datagrams_ = std::make_unique<DatagramEndpoint>(*endpoint);
    return endpoint;
}

Result<> Endpoint::rebind_sends(CompletionQueue *queue)
{
    if (!queue || &queue->worker != &worker || queue->is_an_endpoints)
        return Error{WEFT_ERR_INVALID, "the completion queue is not one of the endpoint's "
                                       "worker; open it on that worker"};
    if (Result<> idle = check_protocols_idle(); !idle)
        return idle;
    const auto have_finished = [this] {
        for (const Connection &connection : connections_)
            if (has_unfinished_sends(connection))
                return false;
        return true;
    };
    if (!worker.linger_until(have_finished))
        return Error{
            WEFT_ERR_BUSY,
            "operations that the endpoint started have not finished; wait for their completions"};
    for (proto::Operation &unread : sent->ready)
        if (queue != send_queue_ && proto::is_failure_of(*this, unread))
            sent->move(unread, queue->completions);
    --send_queue_->bindings;
    ++queue->bindings;
    send_queue_ = queue;
    sent = &queue->completions;
    constexpr std::array<std::size_t, 3> send_read_and_write = {0, 2, 3};
    for (const std::size_t at : send_read_and_write)
        if (Counter *counter = std::exchange(counters_[at], nullptr))
            --counter->bindings;
    counters.send = counters.read = counters.write = nullptr;
    return {};
}

void Endpoint::end_receives(Status status)
{
    fail_posted(status, PeerId::any);
    ended_ = true;
    quick_limit_ = 0;
}

bool Endpoint::absorbs(const proto::Message &message)
try {
    InternalProtocol *addressed =
        protocols_[message.envelope.tag >> InternalProtocol::kind_shift].get();
    return addressed &&
           addressed->absorb({message.envelope.source, message.envelope.tag, message.data});
} catch (const std::bad_alloc &) {
    return false;
}

bool Endpoint::on_datagram(PeerId source, wire::FrameHeader header, Bytes body)
{
    return !datagrams_ || datagrams_->deliver(source, header, body);
}

weft_room Endpoint::room(PeerId peer)
{
    std::size_t backlog = 0;
    if (const proto::Route *route = route_to(peer))
        backlog = route->connection->tx.backlog_length;
    else if (peer == PeerId::any)
        for (const Connection &connection : connections_)
            backlog = std::max(backlog, connection.tx.backlog_length);
    const auto left = [](std::size_t limit, std::size_t used) {
        return limit - std::min(limit, used);
    };
    return {.sends = std::min(left(proto::max_backlog, backlog),
                              left(proto::Completions::max_unread, sent->count)),
            .receives = left(receive_limit_, receives_pending + received.count)};
}

Status Endpoint::cancel(const void *wanted)
{
    for (proto::Matcher &queues : matchers) {
        const auto context_of = [](const match::Posted &posted) -> std::uint64_t {
            return reinterpret_cast<std::uintptr_t>(
                static_cast<const proto::Receive &>(posted).context);
        };
        if (match::Posted *posted =
                queues.posted.find_context(reinterpret_cast<std::uintptr_t>(wanted), context_of)) {
            proto::fail_posted(*this, queues, static_cast<proto::Receive &>(*posted),
                               WEFT_ERR_CANCELED);
            return WEFT_OK;
        }
    }
    for (Connection &connection : connections_) {
        for (proto::Outgoing &queued : connection.tx.backlog) {
            // An internal protocol's message that no one waits for has no context.
            const bool is_named = queued.result.context == wanted &&
                                  (wanted || (queued.result.flags & wire::Label::inner) == 0);
            if (is_named && queued.phase == proto::Outgoing::Phase::unsent) {
                proto::complete(connection, queued, WEFT_ERR_CANCELED);
                connection.wake();
                return WEFT_OK;
            }
        }
    }
    return refuse(make_error(
        WEFT_ERR_NOT_FOUND,
        "nothing with that context can be withdrawn; if it is pending, wait for its completion"));
}

void Endpoint::fail_posted(Status status, PeerId only)
{
    for (proto::Matcher &queues : matchers) {
        const auto end = [&](match::Posted &posted) {
            proto::fail_posted(*this, queues, static_cast<proto::Receive &>(posted), status);
        };
        if (only == PeerId::any)
            queues.posted.for_each(end);
        else
            queues.posted.end_all_from(only, end);
    }
}

} // namespace weft::core
