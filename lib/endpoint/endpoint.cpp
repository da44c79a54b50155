// SPDX-License-Identifier: BSD-3-Clause
// An endpoint's life and its connections. post.cpp has its data path.
#include "endpoint/endpoint.hpp"

#include "endpoint/last_error.hpp"
#include "proto/failure.hpp"
#include "proto/message.hpp"
#include "runtime/log.hpp"

namespace weft::core {
namespace {

using proto::Connection;

const Log log("endpoint");

bool has_unfinished_sends(const Connection &connection)
{
    return !connection.backlog.empty() || !connection.awaiting.empty() ||
           !connection.streaming.empty();
}

} // namespace

Endpoint::Endpoint(std::unique_ptr<Worker> created, Worker &used, const Options &options)
    : OwnParts(std::move(created), used),
      Scope(used.engine, (options.send_queue ? *options.send_queue : own_queue).completions,
            (options.recv_queue ? *options.recv_queue : own_queue).completions),
      worker(used), send_queue_(options.send_queue ? *options.send_queue : own_queue),
      recv_queue_(options.recv_queue ? *options.recv_queue : own_queue)
{
    ++send_queue_.bindings;
    ++recv_queue_.bindings;
}

Endpoint::~Endpoint()
{
    --send_queue_.bindings;
    --recv_queue_.bindings;
}

Result<std::unique_ptr<Endpoint>> Endpoint::open(Runtime &runtime, const Options &options)
{
    if (options.worker && (options.listen || &options.worker->runtime != &runtime))
        return Error{WEFT_ERR_INVALID, "an endpoint on a given worker has that worker's runtime "
                                       "and address; give `listen` when opening the worker"};
    for (const CompletionQueue *queue : {options.send_queue, options.recv_queue})
        if (queue && (&queue->worker != options.worker || queue->is_an_endpoints))
            return Error{WEFT_ERR_INVALID, "the completion queue is not one of the endpoint's "
                                           "worker; open it on that worker, and give both"};

    Result<std::unique_ptr<Worker>> created =
        options.worker ? std::unique_ptr<Worker>() : Worker::open(runtime, options.listen);
    if (!created)
        return created.error();
    Worker &used = options.worker ? *options.worker : **created;
    std::unique_ptr<Endpoint> endpoint(new Endpoint(std::move(*created), used, options));
    const Result<ContextId> context = used.attach(*endpoint);
    if (!context)
        return context.error();
    endpoint->context_ = *context;
    return endpoint;
}

Status Endpoint::connect(PeerId peer)
{
    if (closing_)
        return refuse({WEFT_ERR_INVALID, "the endpoint is being closed; open another"});
    PeerTable &peers = worker.runtime.peers;
    const Result<Address> remote = peers.hold(peer);
    if (!remote)
        return refuse(remote.error());
    Result<OpenChannel> opened = worker.connect(context_, *remote);
    if (!opened) {
        peers.release(peer);
        return refuse(opened.error());
    }
    adopt(std::move(*opened), peer);
    return WEFT_OK;
}

void Endpoint::accept(OpenChannel opened, const Address &sender)
{
    log.debug(to_string(sender), " connected over ", opened.device->driver);
    adopt(std::move(opened), worker.runtime.peers.hold(sender));
}

void Endpoint::adopt(OpenChannel opened, PeerId peer)
{
    if (slot_of(peer) >= routes.size())
        routes.resize(slot_of(peer) + 1);
    auto *connection = new Connection(*this, peer, std::move(opened.channel),
                                      opened.device->driver.c_str(), opened.device->thresholds);
    connections_.push_back(*connection);
    // A peer that chose another link to reach us has two connections. Each side sends on one.
    if (proto::Route &route = routes[slot_of(peer)]; !route.connection)
        route = {peer, connection};
}

void Endpoint::disconnected(Connection &connection, const Error &error)
{
    try {
        PeerTable &peers = worker.runtime.peers;
        log.info(to_string(*peers.address_of(connection.peer)), ": ", error.message);
        peers.note_failure(connection.peer, error);
        // Sends that fail report that themselves, unless no one is left to read it.
        if (!proto::confirm_delivery(connection) || (closing_ && has_unfinished_sends(connection)))
            note_undelivered(connection, error);
    } catch (const std::bad_alloc &) { // NOLINT(bugprone-empty-catch)
        // The words are lost. The operations must still end.
    }

    proto::Route &route = routes[slot_of(connection.peer)];
    if (route.connection != &connection)
        return;
    for (Connection &other : connections_) {
        if (other.peer == connection.peer && !other.failed()) {
            route.connection = &other;
            return;
        }
    }
    if (route.directed != 0)
        fail_posted(error.status, connection.peer);
    route = {};
}

void Endpoint::refused_by(Connection &connection)
{
    const Error cause{WEFT_ERR_PEER_GONE, "it closed without receiving the message"};
    worker.runtime.peers.note_failure(connection.peer, cause);
    if (closing_)
        note_undelivered(connection, cause);
}

void Endpoint::note_undelivered(const Connection &connection, const Error &cause)
{
    if (!undelivered_)
        return;
    undelivered_ = Error{WEFT_ERR_UNDELIVERED, {}}; // This much holds even if memory is short.
    undelivered_ = make_error(WEFT_ERR_UNDELIVERED, "messages to ",
                              to_string(*worker.runtime.peers.address_of(connection.peer)),
                              " may not have arrived: ", cause.message);
}

void Endpoint::forget(Connection &connection)
{
    const std::unique_ptr<Connection> owned(&connection);
    connections_.remove(connection);
    worker.runtime.peers.release(connection.peer);
}

void Endpoint::mark_awaited_peers()
{
    for (Connection &connection : connections_)
        if (!connection.failed())
            connection.channel->awaited = has_unfinished_sends(connection) ||
                                          !connection.receiving.empty() ||
                                          routes[slot_of(connection.peer)].directed != 0;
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
                     .sent_eager = connection.sent.eager,
                     .sent_segmented = connection.sent.segmented,
                     .sent_read = connection.sent.read,
                     .sent_granted = connection.sent.granted};
}

void Endpoint::fail_posted(Status status, PeerId only)
{
    for (proto::Matcher &queues : matchers) {
        queues.posted.for_each([&](match::Posted &posted) {
            if (only != PeerId::any && posted.pattern.wanted.source != only)
                return;
            auto &receive = static_cast<proto::Receive &>(posted);
            withdraw(queues, receive);
            fail_unmatched(queues, receive, status);
        });
    }
}

void Endpoint::refuse_unexpected()
{
    for (proto::Matcher &queues : matchers) {
        while (auto *message = static_cast<proto::Message *>(queues.unexpected.front())) {
            proto::take(*message);
            proto::discard(*message, true);
        }
    }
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

Result<> Endpoint::close()
{
    fail_posted(WEFT_ERR_CANCELED, PeerId::any);
    if (!std::exchange(closing_, true)) {
        // Refusing what arrives frees a peer that is closing too, and waits for us in its turn.
        worker.linger_until([this] {
            refuse_unexpected();
            return !has_sends_under_way();
        });
        worker.stop_listening(context_);
        const Error closed = make_error(
            WEFT_ERR_CANCELED, "this side closed, having waited for ",
            to_string(worker.runtime.settings.linger),
            " at most; wait for sends to complete, or raise --vdev=weft_engine0,linger=TIME");
        for (Connection &connection : connections_)
            proto::fail(connection, closed);
        refuse_unexpected();
    }
    if (!worker.linger_until([this] { return connections_.empty(); }))
        return Error{WEFT_ERR_BUSY,
                     "a stopped peer is in the middle of a copy into a receive "
                     "buffer; keep the buffers, and close again when it runs or exits"};
    worker.detach(context_);
    return undelivered_;
}

} // namespace weft::core
