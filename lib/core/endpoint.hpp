// SPDX-License-Identifier: BSD-3-Clause
// One address and one matching scope on a worker, with its connections.
#pragma once

#include "core/completion_queue.hpp"
#include "core/counter.hpp"
#include "proto/connection.hpp"

#include <memory>

namespace weft::core {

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

class Endpoint final : public OwnedObjects, private proto::MatchScope {
public:
    /// Receives that may be pending at once. Past it, posts try again.
    static constexpr std::size_t max_receives = std::size_t{1} << 22;

    struct Options {
        const char *listen = nullptr;
        Worker *worker = nullptr;
        CompletionQueue *send_queue = nullptr;
        CompletionQueue *recv_queue = nullptr;
        std::array<Counter *, 6> counters{}; ///< In the order of weft_counters.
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

    /// It may be destroyed afterwards, unless the result is WEFT_ERR_BUSY. `quiet` is the flags of
    /// weft_endpoint_close_quietly.
    Result<> close(std::uint32_t quiet);
    Result<> rebind_sends(CompletionQueue *queue);

    Address address() const { return worker.address(context_); }
    Result<weft_path> path(PeerId peer);

    bool takes_receives() const { return !buffered_recv && receiver == this; }
    weft_room room(PeerId peer);
    Status cancel(const void *wanted);

    // The data path, in post_*. Errors leave their text in last_error.
    inline Status send(const weft_send_op &op);
    Status send_burst(std::span<const weft_send_op> ops, std::size_t &accepted);

    inline Status recv(const weft_recv_op &op);
    Status recv_burst(std::span<const weft_recv_op> ops, std::size_t &accepted);
    Status recv_multi(const weft_recv_op &op, std::size_t min_free);
    Status peek(const weft_recv_op &op, weft_completion &found);
    Status claim(weft_message handle, const weft_recv_op &op);
    Status discard(weft_message handle);

    Status write(const weft_rma_op &op);
    Status read(const weft_rma_op &op);
    Status atomic(const weft_atomic_op &op);

    // For the worker.
    /// Changes nothing if it throws.
    void accept(OpenChannel opened, const Address &sender);
    /// Each ten times a second.
    void check_liveness(Instant now);
    void check_liveness(proto::Connection &connection, Instant now) const;

    // For reports.
    static const Endpoint &of(const proto::Connection &connection)
    {
        return static_cast<const Endpoint &>(connection.scope);
    }
    /// Of one that has not failed.
    static weft_path path_of(const proto::Connection &connection);
    proto::MatchScope &scope() { return *this; }
    void report_queues(StatsRow &row) const;
    std::string name_of(PeerId peer) const;
    /// What an internal protocol's message is for.
    void describe_inner(const match::Envelope &envelope, StatsRow &row) const;

    // For internal protocols.
    std::unique_ptr<InternalProtocol> &protocol(InternalProtocol::Kind kind)
    {
        return protocols_[std::size_t(kind)];
    }
    bool is_for_datagrams() const { return bool(datagrams_); }
    void *user_context() const { return context; }
    /// Posts that would have to connect are refused with this from now on.
    void restrict(Error why) { restriction_ = std::move(why); }
    /// Takes no more connections, and ends those to all other peers.
    void keep_only(PeerId peer);
    /// Posts that name it are refused as if it were not connected.
    void bar(PeerId peer);
    void unbar(PeerId peer);
    /// Fails the posted receives, and refuses those that no waiting message matches.
    void end_receives(Status status);

    Worker &worker;
    const std::uint64_t serial; ///< Among its worker's: numbers are used again.

private:
    friend class DatagramEndpoint;
    friend class InternalProtocol;

    Endpoint(std::unique_ptr<Worker> created, Worker &used, const Options &options);

    proto::Route *route_to(PeerId peer)
    {
        const std::uint32_t slot = slot_of(peer);
        const bool known =
            slot < routes.size() && routes[slot].usable->load(std::memory_order_relaxed) == peer;
        return known ? &routes[slot] : nullptr;
    }

    Status reach(PeerId peer) { return route_to(peer) ? WEFT_OK : connect(peer); }
    Status connect(PeerId peer);
    /// The same, whatever the restriction.
    Status dial(PeerId peer) noexcept;
    /// Also one that users' posts may not take. Null if there is none.
    proto::Connection *connection_to(PeerId peer) const
    {
        proto::Connection *at =
            slot_of(peer) < routes.size() ? routes[slot_of(peer)].connection : nullptr;
        return at && at->peer == peer ? at : nullptr;
    }
    void stop_listening();
    bool absorbs(const proto::Message &message) override;
    bool on_datagram(PeerId source, wire::FrameHeader header, Bytes body) override;
    /// Takes over a hold on the peer. All memory is taken before `open` is called for the channel,
    /// so that a peer never sees a connection that this side cannot keep.
    Status adopt(PeerId peer, auto &&open);
    void disconnected(proto::Connection &connection, const Error &error) override;
    void refused_by(proto::Connection &connection) override;
    void note_undelivered(const proto::Connection &connection, const Error &cause) override;
    void note_loss(const char *direction, PeerId peer, const Error &cause);
    void forget(proto::Connection &connection) override;

    struct Posted {
        Status status;
        proto::Connection *unflushed = nullptr; ///< Null unless the send was accepted.
    };
    /// Null unless the send is done but for the flush.
    proto::Connection *send_short(const weft_send_op &op);
    Status send_any(const weft_send_op &op);
    Posted post_send(const weft_send_op &op);
    Posted post_send_slowly(const weft_send_op &op);
    /// Queues a send or an access, once `describe` has filled in its record.
    template <typename Record>
    Posted post_outgoing(PeerId peer, Segments segments, std::uint32_t flags, auto &&describe);

    bool queue_receive(const weft_recv_op &op);
    Status recv_any(const weft_recv_op &op);
    template <typename Record>
    Status prepare_receive(const weft_recv_op &op, Record *&receive);
    Status refuse_receive();
    Status check_source(PeerId source);
    Status miss(PeerId source);
    Status await_message(proto::Matcher &queues, proto::Receive &receive);

    Status post_rma(const weft_rma_op &op, wire::RmaHeader::Kind kind);
    Status post_rma_slowly(const weft_rma_op &op, wire::RmaHeader::Kind kind);
    Status post_atomic_slowly(const weft_atomic_op &op);
    Status post_rma_request(const auto &op, const wire::RmaHeader &request, Segments segments,
                            std::uint32_t flags, const proto::UserBuffer &old_values);
    /// Does a small access within the call, if `touch(target)` agrees. WEFT_AGAIN if it did not.
    Status post_directly(const auto &op, const wire::RmaHeader &request, auto &&touch);

    void bind(int change);
    void fail_posted(Status status, PeerId only);
    void refuse_unexpected();
    void refuse_shared_unexpected();
    /// A member's own queue closes with it, but the receiver's buffers must all be reported.
    void hand_back_receives();
    /// To peers that have been silent for that long at least.
    bool has_sends_under_way(Duration silence = {});
    void linger();
    /// Busy while an internal protocol still needs the endpoint as it is.
    Result<> check_protocols_idle() const;
    static bool has_unfinished_sends(const proto::Connection &connection)
    {
        return !connection.tx.backlog.empty() || connection.has_outstanding();
    }

    CompletionQueue *send_queue_;
    CompletionQueue &recv_queue_;
    ContextId context_{};
    std::size_t receive_limit_; ///< 0 for a buffered receive.
    /// The same, or 0 if each receive needs a closer look. That spares the others a second test.
    std::size_t quick_limit_;
    proto::Receive::Role usual_role_;
    std::array<Counter *, 6> counters_;
    bool peer_events_;
    std::size_t served_ = 0; ///< The others whose receiver it is.
    Result<> undelivered_;   ///< The first peer that accepted sends did not reach.
    List<proto::Connection, proto::MatchScope> connections_;
    Result<> restriction_;
    bool listens_ = true;
    bool ended_ = false; ///< Its one connection is over.
    std::array<std::unique_ptr<InternalProtocol>, 2> protocols_;
    std::unique_ptr<DatagramEndpoint> datagrams_;
};

} // namespace weft::core
