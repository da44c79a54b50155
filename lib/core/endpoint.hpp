// SPDX-License-Identifier: BSD-3-Clause
// One address and one matching scope on a worker, with the queues and counters that it reports to.
// core/post.hpp has the calls that post to it.
#pragma once

#include "core/completion_queue.hpp"
#include "core/connection_set.hpp"
#include "core/worker.hpp"

#include <memory>

namespace weft::core {

struct Counter : proto::RegionCounter {
    Worker &worker;
};

class DatagramEndpoint;

/// What an endpoint makes for itself if it is not given them. A base, so as to be built first.
struct OwnedObjects {
    OwnedObjects(std::unique_ptr<Worker> created, Worker &used)
        : own_worker(std::move(created)), own_queue(used, true)
    {
    }

    std::unique_ptr<Worker> own_worker;
    CompletionQueue own_queue;
};

class Endpoint final : public OwnedObjects, public proto::MatchScope {
public:
    /// Receives that may be pending at once. Past it, posts try again.
    static constexpr std::size_t max_receives = std::size_t{1} << 22;

    struct Options {
        Worker *worker = nullptr;
        Worker::Options own_worker = {}; ///< For the one that it opens if `worker` is null.
        CompletionQueue *send_queue = nullptr;
        CompletionQueue *recv_queue = nullptr;
        weft_counters counters{};
        std::size_t lend_limit = 0;
        std::size_t lend_minimum = 0;
        bool peer_events = false;
        bool datagrams = false;
        void *context = nullptr;
        Endpoint *receiver = nullptr;
        std::optional<std::uint32_t> number = {};
    };

    static Result<std::unique_ptr<Endpoint>> open(Runtime &runtime, const Options &options);
    ~Endpoint();

    static const Endpoint &of(const proto::Connection &connection)
    {
        return static_cast<const Endpoint &>(connection.scope);
    }

    Address address() const { return worker.links.address(number); }
    std::string name_of(PeerId peer) const;
    bool has_room_for_receive() const { return receives_pending + received.count < receive_limit; }
    bool takes_receives() const { return !buffered_recv && receiver == this; }
    weft_room room(PeerId peer);
    Result<weft_path> path(PeerId peer);
    /// The connection must not have failed.
    static weft_path path_of(const proto::Connection &connection);

    /// Null unless the peer is connected and the user's posts may name it.
    proto::Route *route_to(PeerId peer)
    {
        const std::uint32_t slot = slot_of(peer);
        if (slot >= routes.size() || routes[slot].usable->load(std::memory_order_relaxed) != peer)
            [[unlikely]]
            return nullptr;
        proto::Route *route = &routes[slot];
        WEFT_ASSUME(route);
        return route;
    }
    /// Connects to the peer if need be. An alias becomes the handle that its connection has.
    Status reach(PeerId &peer) { return route_to(peer) ? WEFT_OK : connections.connect(peer); }

    /// `only` may be PeerId::any.
    void fail_posted(Status status, PeerId only);
    /// Fails the posted receives, and refuses those that no waiting message matches.
    void end_receives(Status status);
    /// The worker that it was opened on becomes its own, and closes with it.
    void adopt_worker(std::unique_ptr<Worker> owned);
    /// Sends report to `queue` from now on, and to no counter.
    void bind_sends(CompletionQueue &queue);
    /// Where `given` has a null, the endpoint keeps its counter.
    Result<> bind_counters(const weft_counters &given);

    std::unique_ptr<InternalProtocol> &protocol(InternalProtocol::Kind kind)
    {
        return protocols[std::size_t(kind)];
    }
    void for_each_protocol(auto &&visit)
    {
        for (const std::unique_ptr<InternalProtocol> &each : protocols)
            if (each)
                visit(*each);
    }

    Worker &worker;
    const std::uint64_t serial; ///< Unique on its worker, unlike `number`, which is used again.
    EndpointIndex number{};
    CompletionQueue *send_queue;
    CompletionQueue &recv_queue;
    const std::size_t receive_limit; ///< 0 if it takes no receives.
    bool has_ended = false;          ///< It is a connected endpoint, and its connection is over.
    /// weft_connect is reported only once the acceptor has its own event, for which it must poll.
    bool awaits_acceptor = false;
    std::size_t members = 0; ///< How many other endpoints have it as their `receiver`.
    ConnectionSet connections;
    std::array<std::unique_ptr<InternalProtocol>, InternalProtocol::kinds> protocols;
    std::unique_ptr<DatagramEndpoint> datagrams; ///< With WEFT_DATAGRAM.

    bool consumes_unexpected(const proto::Message &message) override;

private:
    Endpoint(std::unique_ptr<Worker> created, Worker &used, const Options &options);

    /// Counts the endpoint in, with +1, or out, with -1, at its queues, receiver and worker.
    void bind(int change);
    /// Binds these in place of all that it had.
    void use_counters(const weft_counters &given);

    bool on_datagram(PeerId source, wire::FrameHeader header, Bytes body) override;
    void disconnected(proto::Connection &connection, const Error &error) override
    {
        connections.disconnected(connection, error);
    }
    void refused_by(proto::Connection &connection) override { connections.refused_by(connection); }
    void note_undelivered(const proto::Connection &connection, const Error &cause) override
    {
        connections.note_loss("to", connection.peer, cause);
    }

    void forget(proto::Connection &connection) override { connections.forget(connection); }

    weft_counters counters_{};
};

// Closing an endpoint, so that no side touches its buffers afterwards.

/// The endpoint may be destroyed afterwards, unless the result is WEFT_ERR_BUSY. `quiet` is the
/// flags of weft_endpoint_close_quietly.
Result<> close(Endpoint &endpoint, std::uint32_t quiet);
/// Waits for the endpoint's sends to finish, and has later ones report to `queue`.
Result<> rebind_sends(Endpoint &endpoint, CompletionQueue &queue);

} // namespace weft::core
