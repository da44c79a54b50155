// SPDX-License-Identifier: BSD-3-Clause
// An endpoint's life and its connections. post_*.cpp have its data path.
#include "endpoint/endpoint.hpp"

#include "endpoint/datagrams.hpp"
#include "endpoint/last_error.hpp"
#include "endpoint/observer.hpp"
#include "proto/claim.hpp"
#include "proto/failure.hpp"
#include "proto/lending.hpp"
#include "proto/message.hpp"
#include "proto/receive.hpp"
#include "proto/send.hpp"
#include "runtime/log.hpp"
#include "runtime/unwinding.hpp"

namespace weft::core {
namespace {

using proto::Connection;

const Log log("endpoint");

bool has_unfinished_sends(const Connection &connection)
{
    return !connection.backlog.empty() || connection.has_outstanding();
}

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

std::uint64_t operations_so_far(const Connection &connection)
{
    const auto &sent = connection.sent;
    return sent.unanswered() + sent.read + sent.rma + sent.atomics + connection.received;
}

} // namespace

Endpoint::Endpoint(std::unique_ptr<Worker> created, Worker &used, const Options &options)
    : OwnParts(std::move(created), used),
      Scope(used.engine, (options.send_queue ? *options.send_queue : own_queue).completions,
            (options.recv_queue ? *options.recv_queue : own_queue).completions),
      worker(used), serial(used.endpoints_opened++),
      send_queue_(options.send_queue ? *options.send_queue : own_queue),
      recv_queue_(options.recv_queue ? *options.recv_queue : own_queue),
      receive_limit_(options.lend_limit == 0 && !options.receiver ? max_receives : 0),
      quick_limit_(options.datagrams ? 0 : receive_limit_), counters_(options.counters),
      peer_events_(options.peer_events)
{
    context = options.context;
    if (options.receiver)
        receiver = options.receiver;
    if (options.lend_limit != 0)
        library = std::make_unique<proto::Library>(worker.runtime.settings, options.lend_limit,
                                                   options.lend_minimum);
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
    send_queue_.bindings += step;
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
        endpoint->datagrams_ = std::make_unique<Datagrams>(*endpoint);
    return endpoint;
}

Status Endpoint::connect(PeerId peer)
{
    return restriction_ ? dial(peer) : refuse(restriction_.error());
}

Status Endpoint::adopt(PeerId peer, auto &&open)
{
    Undo release([&] { worker.runtime.peers.release(peer); });
    if (slot_of(peer) >= routes.size())
        routes.resize(slot_of(peer) + 1);
    auto made = std::make_unique<Connection>(scope(), peer);
    worker.observer->add(*made);
    Undo withdraw([&] { worker.observer->withdraw(*made); });
    Result<OpenChannel> opened = open();
    if (!opened)
        return refuse(opened.error());
    withdraw.keep();
    release.keep();

    Connection *connection = made.release();
    connection->use(std::move(opened->channel), opened->device->driver.c_str(),
                    opened->device->thresholds);
    connection->why = opened->why;
    // A peer that chose another link to reach us has two connections. Each side sends on one, and
    // the spare stands behind it in the list.
    if (proto::Route &route = routes[slot_of(peer)]; route.connection) {
        connections_.insert_after(route.connection, *connection);
    } else {
        connections_.push_back(*connection);
        route = {&worker.runtime.peers.usable(peer), connection, 0, route.reported};
    }
    if (!restriction_)
        bar(peer);
    for (const std::unique_ptr<Layer> &each : layers_)
        if (each)
            each->peer_connected(peer);
    return WEFT_OK;
}

Status Endpoint::dial(PeerId peer) noexcept
try {
    if (closing)
        return refuse({WEFT_ERR_INVALID, "the endpoint is being closed; open another"});
    PeerTable &peers = worker.runtime.peers;
    const Result<Address> remote = peers.hold(peer);
    if (!remote)
        return refuse(remote.error());
    if (route_to(peer)) { // Another thread has just added it again.
        peers.release(peer);
        return WEFT_OK;
    }
    return adopt(peer, [&] { return worker.connect(context_, *remote); });
} catch (const std::bad_alloc &shortage) {
    return refuse(shortage);
}

void Endpoint::accept(OpenChannel opened, const Address &sender)
{
    log.debug(to_string(sender), " connected over ", opened.device->driver);
    adopt(worker.runtime.peers.hold(sender), [&] { return std::move(opened); });
}

void Endpoint::bar(PeerId peer)
{
    if (connection_to(peer))
        routes[slot_of(peer)].usable = &no_peer;
}

void Endpoint::keep_only(PeerId peer)
{
    stop_listening();
    for (Connection &connection : connections_)
        if (connection.peer != peer)
            proto::fail(connection,
                        make_error(WEFT_ERR_CANCELED, "this side has ended the connection"));
    unbar(peer);
}

void Endpoint::unbar(PeerId peer)
{
    if (connection_to(peer))
        routes[slot_of(peer)].usable = &worker.runtime.peers.usable(peer);
}

void Endpoint::end_receives(Status status)
{
    fail_posted(status, PeerId::any);
    ended_ = true;
    quick_limit_ = 0;
}

void Endpoint::stop_listening()
{
    if (std::exchange(listens_, false))
        worker.stop_listening(context_);
}

bool Endpoint::absorbs(const proto::Message &message)
try {
    Layer *addressed = layers_[message.envelope.tag >> Layer::kind_shift].get();
    return addressed &&
           addressed->absorb({message.envelope.source, message.envelope.tag, message.data});
} catch (const std::bad_alloc &) {
    return false;
}

bool Endpoint::on_datagram(PeerId source, wire::FrameHeader header, Bytes body)
{
    return !datagrams_ || datagrams_->deliver(source, header, body);
}

void Endpoint::disconnected(Connection &connection, const Error &error)
{
    worker.runtime.peers.note_failure(connection.peer, error);
    // Sends that fail report that themselves, unless no one is left to read it.
    if (!proto::confirm_delivery(connection) || (closing && has_unfinished_sends(connection)))
        note_undelivered(connection, error);
    // Its sender may count them as sent, and no receive need be waiting for them.
    const bool drops_messages = error.status == WEFT_ERR_RESOURCE && connection.received != 0;
    if (drops_messages)
        note_loss("from ", connection.peer, error);
    if_memory_allows([&] {
        std::string words = concat(name_of(connection.peer), ": ", error.message);
        drops_messages ? log.warning("messages may be lost from ", words) : log.info(words);
        worker.observer->note_failure(connection, std::move(words));
    });

    proto::Route &route = routes[slot_of(connection.peer)];
    if (route.connection != &connection)
        return;
    for (Connection *other = connections_.after(connection);
         other && other->peer == connection.peer; other = connections_.after(*other)) {
        if (!other->failed()) {
            route.connection = other;
            return;
        }
    }
    if (route.directed != 0)
        fail_posted(error.status, connection.peer);
    // Failing to reach a peer that is known to be gone is no news.
    const bool known = route.reported == connection.peer && error.status == WEFT_ERR_UNREACHABLE;
    connection.owes_event = peer_events_ && !closing && !known && restriction_;
    route = {.reported = connection.peer};
    for (const std::unique_ptr<Layer> &each : layers_)
        if (each) // Otherwise it finds out when it next needs the peer.
            if_memory_allows([&] { each->peer_failed(connection.peer, error); });
}

void Endpoint::refused_by(Connection &connection)
{
    const Error cause = make_error(WEFT_ERR_PEER_GONE, "it closed without receiving the message");
    worker.runtime.peers.note_failure(connection.peer, cause);
    if (closing)
        note_undelivered(connection, cause);
}

void Endpoint::note_undelivered(const Connection &connection, const Error &cause)
{
    note_loss("to ", connection.peer, cause);
}

void Endpoint::note_loss(const char *direction, PeerId peer, const Error &cause)
{
    if (!undelivered_)
        return;
    std::string name = "a peer";
    if_memory_allows([&] { name = name_of(peer); });
    undelivered_ = make_error(WEFT_ERR_UNDELIVERED, "messages ", direction, name,
                              " may not have arrived: ", cause.message);
}

void Endpoint::forget(Connection &connection)
{
    const std::unique_ptr<Connection> owned(&connection);
    connections_.remove(connection);
    worker.runtime.peers.release(connection.peer);
    worker.observer->forget(connection);
}

void Endpoint::review(Instant now)
{
    for (const std::unique_ptr<Layer> &each : layers_)
        if (each)
            each->review(now);
}

void Endpoint::review(Connection &connection, Instant now) const
{
    if (connection.failed())
        return;
    const bool awaits_sole_peer = !listens_ && receives_pending != 0;
    proto::mark_messages(connection);
    if (const std::uint64_t sum = operations_so_far(connection);
        std::exchange(connection.traffic_at_review, sum) != sum)
        connection.active_at = now;
    const bool peeked = std::exchange(connection.peeked, false);
    connection.channel->awaited =
        std::exchange(connection.held_back, false) || peeked || has_unfinished_sends(connection) ||
        !connection.receiving.empty() || !connection.served.empty() ||
        routes[slot_of(connection.peer)].directed != 0 || awaits_sole_peer;
}

void Endpoint::report_queues(Readings &row) const
{
    std::int64_t held = 0;
    std::size_t queued = 0;
    for (const Connection *at = connections_.front(); at; at = connections_.after(*at)) {
        held += at->incidents.held;
        queued += at->backlog_length;
    }
    row.text("address", to_string(address()))
        .level("receives", receives_pending)
        .level("held", static_cast<std::uint64_t>(held))
        .level("queued", queued)
        .level("send_completions", sent.count)
        .level("recv_completions", received.count);
    if (library)
        row.level("lent", library->buffers.in_use()).level("lent_limit", library->most_lent);
    if (datagrams_)
        datagrams_->report(row);
}

std::string Endpoint::name_of(PeerId peer) const
{
    if (peer == PeerId::any)
        return "any";
    const Result<Address> known = worker.runtime.peers.address_of(peer);
    return known ? to_string(*known) : "gone";
}

void Endpoint::describe_inner(const match::Envelope &envelope, Readings &row) const
{
    const auto kind = static_cast<Layer::Kind>(envelope.tag >> Layer::kind_shift);
    row.text("part_of", kind == Layer::Kind::collectives ? "a collective" : "connection set-up");
    if (const Layer *addressed = layers_[std::size_t(kind)].get())
        addressed->describe({envelope.source, envelope.tag}, row);
}

Result<weft_path> Endpoint::path(PeerId peer)
{
    const proto::Route *route = route_to(peer);
    if (!route)
        return Error{WEFT_ERR_UNREACHABLE, "the endpoint is not connected to that peer; it "
                                           "connects on the first send or directed receive"};
    const Connection &connection = *route->connection;
    const std::size_t fits = connection.channel->packet_size() - wire::longest_eager_head;
    return weft_path{.size = sizeof(weft_path),
                     .driver = connection.driver,
                     .eager_limit = std::min(connection.thresholds.eager_limit, fits),
                     .rendezvous_from = connection.thresholds.rendezvous_from,
                     .why = connection.why};
}

weft_room Endpoint::room(PeerId peer)
{
    std::size_t backlog = 0;
    if (const proto::Route *route = route_to(peer))
        backlog = route->connection->backlog_length;
    else if (peer == PeerId::any)
        for (const Connection &connection : connections_)
            backlog = std::max(backlog, connection.backlog_length);
    const auto left = [](std::size_t limit, std::size_t used) {
        return limit - std::min(limit, used);
    };
    return {.sends = std::min(left(proto::max_backlog, backlog),
                              left(proto::Completions::max_unread, sent.count)),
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
        for (proto::Outgoing &queued : connection.backlog) {
            if (queued.result.context == wanted && queued.phase == proto::Outgoing::Phase::unsent) {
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

void Endpoint::refuse_shared_unexpected()
{
    const auto is_ours = [this](const proto::Message &message) {
        return &message.connection->scope == this;
    };
    for (proto::Matcher &queues : receiver->matchers) {
        queues.unexpected.for_each([&](match::Unexpected &waiting) {
            if (auto &message = static_cast<proto::Message &>(waiting); is_ours(message)) {
                proto::take(message);
                proto::discard(message, true);
            }
        });
    }
    for (proto::Claim &claim : receiver->claims)
        if (is_ours(*claim.message))
            proto::discard(proto::give_up(*receiver, claim), true);
}

void Endpoint::refuse_unexpected()
{
    if (receiver != this)
        refuse_shared_unexpected();
    for (proto::Matcher &queues : matchers) {
        while (auto *message = static_cast<proto::Message *>(queues.unexpected.front())) {
            proto::take(*message);
            proto::discard(*message, true);
        }
    }
    proto::refuse_claimed(*this);
    if (library)
        for (Connection &connection : connections_)
            proto::refuse_unlent(connection);
}

bool Endpoint::has_sends_under_way()
{
    for (const Connection &connection : connections_)
        if (!connection.failed() && (has_unfinished_sends(connection) ||
                                     proto::Engine::Transmitting::is_listed(connection) ||
                                     !connection.channel->delivered()))
            return true;
    return false;
}

Result<> Endpoint::close(std::uint32_t quiet)
{
    if (own_worker && worker.dependants != 0)
        return make_error(
            WEFT_ERR_BUSY,
            "regions or other objects are open on the endpoint's own worker; close them first");
    for (const std::unique_ptr<Layer> &each : layers_)
        if (const char *objection = each ? each->objection_to_closing() : nullptr)
            return make_error(WEFT_ERR_BUSY, objection);
    if (served_ != 0)
        return make_error(WEFT_ERR_BUSY,
                          "the endpoint is the receiver of others; close them first");
    silenced = static_cast<std::uint8_t>(quiet);
    fail_posted(WEFT_ERR_CANCELED, PeerId::any);
    if (!std::exchange(closing, true)) {
        // Refusing what arrives frees a peer that is closing too, and waits for us in its turn.
        worker.linger_until([this] {
            refuse_unexpected();
            return !has_sends_under_way();
        });
        stop_listening();
        const Error closed = make_error(
            WEFT_ERR_CANCELED, "this side closed, having waited for ",
            to_string(worker.runtime.settings.linger),
            " at most; wait for sends to complete, or raise --vdev=weft_engine0,linger=TIME");
        for (Connection &connection : connections_)
            proto::fail(connection, closed);
    }
    // A card ends its copies in its own time, whatever the peer does.
    Duration patience{};
    for (const Connection &connection : connections_)
        if (connection.channel && connection.channel->reaches_regions)
            patience = worker.runtime.settings.peer_timeout;
    const auto has_ended = [this] {
        refuse_unexpected();
        return connections_.empty();
    };
    if (!worker.linger_until(has_ended, patience))
        return make_error(
            WEFT_ERR_BUSY,
            "a stopped peer is in the middle of a copy into a receive "
            "buffer or a region; keep the buffers, and close again when it runs or exits");
    worker.run_layers(); // What has just failed points at them.
    worker.detach(context_);
    return std::move(undelivered_);
}

} // namespace weft::core
