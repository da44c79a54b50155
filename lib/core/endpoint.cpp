// SPDX-License-Identifier: BSD-3-Clause
#include "core/endpoint.hpp"

#include "core/datagram_endpoint.hpp"
#include "proto/msg/message.hpp"
#include "proto/msg/receive.hpp"
#include "proto/send.hpp"
#include "runtime/text.hpp"

namespace weft::core {
namespace {

using proto::Connection;

constexpr std::array counter_kinds = {&weft_counters::send,        &weft_counters::recv,
                                      &weft_counters::read,        &weft_counters::write,
                                      &weft_counters::remote_read, &weft_counters::remote_write};

Counter *as_counter(weft_counter *handle) { return reinterpret_cast<Counter *>(handle); }

bool counts_accesses(const weft_counters &counters)
{
    return counters.remote_read || counters.remote_write;
}

void count_bindings(proto::Engine &engine, const weft_counters &counters, int change)
{
    for (const auto kind : counter_kinds)
        if (Counter *counter = as_counter(counters.*kind))
            counter->bindings += static_cast<std::size_t>(change);
    if (counts_accesses(counters))
        engine.regions.shared_regions.add_counting_endpoints(change);
}

Result<> check_counters(const weft_counters &counters, const Worker *worker)
{
    for (const auto kind : counter_kinds)
        if (const Counter *counter = as_counter(counters.*kind);
            counter && &counter->worker != worker)
            return Error{WEFT_ERR_INVALID, "the counter is not one of the endpoint's worker; open "
                                           "it on that worker, and give both"};
    return {};
}

Result<> check(const Runtime &runtime, const Endpoint::Options &options)
{
    if (options.worker && (options.own_worker.listen || &options.worker->runtime != &runtime))
        return Error{WEFT_ERR_INVALID, "an endpoint on a given worker has that worker's runtime "
                                       "and address; give `listen` when opening the worker"};
    if (options.worker && options.own_worker.flags != 0)
        return Error{WEFT_ERR_INVALID,
                     "WEFT_BACKGROUND, WEFT_THREAD_SAFE and WEFT_NETWORK_ONLY are "
                     "for a whole worker; give them when opening that"};
    for (const CompletionQueue *queue : {options.send_queue, options.recv_queue})
        if (queue)
            WEFT_TRY(queue->check_bindable(options.worker));
    WEFT_TRY(check_counters(options.counters, options.worker));
    if (options.receiver && &options.receiver->worker != options.worker)
        return Error{WEFT_ERR_INVALID,
                     "the receiver is not on the endpoint's worker; give its `worker`"};
    if (options.receiver && (options.lend_limit != 0 || options.datagrams ||
                             !options.receiver->takes_receives() || options.receiver->datagrams))
        return Error{WEFT_ERR_INVALID, "the receiver must take posted receives, and neither "
                                       "endpoint can have `lend_limit` or WEFT_DATAGRAM"};
    if (options.lend_limit > WEFT_MAX_LENT)
        return make_error(WEFT_ERR_LIMIT,
                          "`lend_limit` is {} at most, not {}; claim longer messages",
                          int{WEFT_MAX_LENT}, options.lend_limit);
    if (options.lend_minimum > options.lend_limit)
        return Error{WEFT_ERR_INVALID, "`lend_minimum` is above `lend_limit`; lower it"};
    if (options.datagrams && (options.lend_limit != 0 || options.peer_events))
        return Error{WEFT_ERR_INVALID, "a datagram endpoint supports neither buffered receive nor "
                                       "peer events; leave out `lend_limit` and WEFT_PEER_EVENT"};
    return {};
}

} // namespace

Endpoint::Endpoint(std::unique_ptr<Worker> created, Worker &used, const Options &options)
    : OwnedObjects(std::move(created), used),
      MatchScope(used.engine, (options.send_queue ? *options.send_queue : own_queue).completions,
                 (options.recv_queue ? *options.recv_queue : own_queue).completions),
      worker(used), serial(used.endpoints_opened++),
      send_queue(options.send_queue ? options.send_queue : &own_queue),
      recv_queue(options.recv_queue ? *options.recv_queue : own_queue),
      receive_limit(options.lend_limit == 0 && !options.receiver ? max_receives : 0),
      connections(*this, options.peer_events)
{
    context = options.context;
    if (options.receiver)
        receiver = options.receiver;
    if (options.lend_limit != 0)
        buffered_recv = std::make_unique<proto::BufferedRecvPool>(
            worker.runtime.settings, options.lend_limit, options.lend_minimum);
    use_counters(options.counters);
    bind(+1);
}

Endpoint::~Endpoint()
{
    // Its opening may have failed half-way.
    if (worker.endpoint(number) == this) {
        connections.stop_listening();
        worker.detach(number);
    }
    use_counters({});
    bind(-1);
}

void Endpoint::bind(int change)
{
    const auto step = static_cast<std::size_t>(change);
    send_queue->bindings += step;
    recv_queue.bindings += step;
    if (receiver != this)
        static_cast<Endpoint *>(receiver)->members += step;
    if (!own_worker)
        worker.open_objects += step;
}

void Endpoint::use_counters(const weft_counters &given)
{
    // The new ones first: while no endpoint counts accesses, local peers make them unseen.
    count_bindings(engine, given, +1);
    count_bindings(engine, std::exchange(counters_, given), -1);
    const auto counts = [](weft_counter *of) { return of ? &as_counter(of)->counts : nullptr; };
    counters = {counts(given.send),  counts(given.recv),        counts(given.read),
                counts(given.write), counts(given.remote_read), counts(given.remote_write)};
}

Result<std::unique_ptr<Endpoint>> Endpoint::open(Runtime &runtime, const Options &options)
{
    WEFT_TRY(check(runtime, options));
    auto created = WEFT_TRY(options.worker ? std::unique_ptr<Worker>()
                                           : Worker::open(runtime, options.own_worker));
    Worker &used = options.worker ? *options.worker : *created;
    std::unique_ptr<Endpoint> endpoint(new Endpoint(std::move(created), used, options));
    endpoint->number = WEFT_TRY(used.attach(*endpoint, options.number));
    if (options.datagrams)
        endpoint->datagrams = std::make_unique<DatagramEndpoint>(*endpoint);
    return endpoint;
}

void Endpoint::adopt_worker(std::unique_ptr<Worker> owned)
{
    WEFT_ASSERT(owned.get() == &worker && !own_worker);
    own_worker = std::move(owned);
    --worker.open_objects;
}

void Endpoint::bind_sends(CompletionQueue &queue)
{
    --std::exchange(send_queue, &queue)->bindings;
    ++queue.bindings;
    sent = &queue.completions;
    weft_counters kept = counters_;
    kept.send = kept.read = kept.write = nullptr;
    use_counters(kept);
}

Result<> Endpoint::bind_counters(const weft_counters &given)
{
    WEFT_TRY(check_counters(given, &worker));
    for (const Connection &connection : connections)
        if (counts_accesses(given) && connection.channel && connection.channel->supports_rma)
            return Error{WEFT_ERR_BUSY, "a peer's RDMA card may be accessing regions uncounted; "
                                        "bind remote counters before the first connection"};
    weft_counters merged = counters_;
    for (const auto kind : counter_kinds)
        if (given.*kind)
            merged.*kind = given.*kind;
    use_counters(merged);
    return {};
}

void Endpoint::end_receives(Status status)
{
    fail_posted(status, PeerId::any);
    has_ended = true;
}

bool Endpoint::consumes_unexpected(const proto::Message &message)
try {
    const InternalProtocol::Kind kind = InternalProtocol::kind_of(message.envelope.tag);
    std::unique_ptr<InternalProtocol> &addressed = protocol(kind);
    if (!addressed && kind == InternalProtocol::Kind::rpc_server) [[unlikely]]
        addressed = worker.runtime.open_rpc_server(*this);
    return addressed && addressed->consume_unexpected(
                            {message.envelope.source, message.envelope.tag, message.data});
} catch (const std::bad_alloc &) {
    return false;
}

bool Endpoint::on_datagram(PeerId source, wire::FrameHeader header, Bytes body)
{
    return !datagrams || datagrams->deliver(source, header, body);
}

weft_room Endpoint::room(PeerId peer)
{
    std::size_t backlog = 0;
    if (const proto::Route *route = route_to(connections.source_of(peer)))
        backlog = route->connection->tx.backlog_length;
    else if (peer == PeerId::any)
        for (const Connection &connection : connections)
            backlog = std::max(backlog, connection.tx.backlog_length);
    const auto left = [](std::size_t limit, std::size_t used) {
        return limit - std::min(limit, used);
    };
    return {.sends = std::min(left(proto::max_backlog, backlog),
                              left(proto::Completions::max_unread, sent->count)),
            .receives = left(receive_limit, receives_pending + received.count)};
}

std::string Endpoint::name_of(PeerId peer) const
{
    return peer == PeerId::any ? "any" : worker.runtime.peers.name_of(peer);
}

Result<weft_path> Endpoint::path(PeerId peer)
{
    const proto::Route *route = route_to(connections.source_of(peer));
    if (!route)
        return Error{WEFT_ERR_UNREACHABLE, "the endpoint is not connected to that peer; it "
                                           "connects on the first send or directed receive"};
    weft_path found = path_of(*route->connection);
    for (const link::PathInfo &path : route->connection->channel->paths()) {
        weft_network_path &entry = found.paths[found.path_count++];
        entry = {path.driver, path.state, {}, {}, path.bytes_sent, path.bytes_received};
        to_string(path.local).copy(entry.local, sizeof entry.local - 1);
        to_string(path.remote).copy(entry.remote, sizeof entry.remote - 1);
    }
    return found;
}

weft_path Endpoint::path_of(const proto::Connection &connection)
{
    const std::size_t fits = connection.channel->packet_size() - wire::max_eager_header;
    return {.size = sizeof(weft_path),
            .driver = connection.driver_in_use(),
            .eager_limit = std::min(connection.thresholds.eager_limit, fits),
            .rendezvous_from = connection.thresholds.rendezvous_from,
            .why = connection.why,
            .path_count = 0,
            .paths = {}};
}

void Endpoint::fail_posted(Status status, PeerId only)
{
    for (proto::MatchQueues &queues : matchers) {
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
