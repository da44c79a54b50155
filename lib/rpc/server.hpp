// SPDX-License-Identifier: BSD-3-Clause
// The requests that one endpoint serves. They arrive as unexpected messages, within the worker's
// budget, and wait in a queue for each client. The server admits them from those queues in turn. An
// admitted request has a buffer and a handle, and counts against its client until its reply has
// left.
#pragma once

#include "core/endpoint.hpp"
#include "rpc/handle_table.hpp"

#include <weft/rpc.h>

#include <deque>
#include <map>

namespace weft::rpc {

class Server final : public core::InternalProtocol, public proto::CallHandler {
public:
    static constexpr Kind kind = Kind::rpc_server;
    explicit Server(core::Endpoint &owner);

    void serve(std::uint32_t method, void *context) { methods_[method] = context; }
    Status fetch(std::uint64_t handle, MutableBytes room);
    Status reply(const weft_reply_op &op);

    /// Admits a request straight from its packet, if no other is waiting for its turn.
    proto::Completions *take(proto::Connection &from, wire::EagerFrame frame, std::uint64_t tag,
                             weft_completion &done) noexcept override;
    bool consume_unexpected(const Label &label) override;
    void peer_failed(PeerId, const Error &) override {}
    void run() noexcept override;
    void release_for_close() override;

    // For reports.
    std::size_t waiting() const { return waiting_; }
    std::size_t unanswered() const { return handles_.size(); }

private:
    struct Caller;

    struct Request final : core::CompletionHandler, ListNode<Caller> {
        enum class State : std::uint8_t {
            receiving, ///< A small one's bytes are on their way.
            received,
            reported,
            fetching,
            replying, ///< From a copy.
            lending,  ///< From the user's buffer.
        };

        Request(Server &owner, Caller &from) : server(owner), caller(from) {}
        /// For the receive of its bytes, and the send of its reply.
        void finished(const weft_completion &result) noexcept override;

        Server &server;
        Caller &caller;
        std::uint64_t handle; ///< From its first report, until it is answered.
        std::uint64_t call_id;
        std::uint64_t connection; ///< Its serial.
        PeerId peer;
        void *context; ///< The method's.
        std::uint32_t method;
        State state = State::received;
        proto::Operation *completion = nullptr; ///< For what is to be reported next.
        proto::Message *unfetched = nullptr;
        MutableBytes bytes; ///< Ours: the request, or a reply that has to wait.
        std::array<std::byte, 64> room;
    };

    /// One client. While it has waiting requests it is on `ready_` or `over_budget_`, unless too
    /// many of its requests are unreported.
    struct Caller : ListNode<Caller> {
        List<proto::Message, match::Unexpected> waiting;
        List<Request, Caller> unreported; ///< From the oldest that is still being received.
        std::size_t unreported_count = 0;
        std::size_t admitted = 0;
    };

    bool has_memory() const { return admitted_ * proto::block_size + buffered_ < budget_; }
    bool collect_arrivals();
    Caller *next_caller();
    /// Admits more, if any were waiting for what the caller has just given up.
    void wake(Caller &caller);
    /// False, with nothing changed, if memory is short.
    bool admit(Caller &caller);
    /// Whether the pools have what a request of that length needs.
    bool reserve_for(std::size_t length);
    bool add_handle();
    Request &create_request(Caller &caller, const proto::Connection &from, std::uint64_t tag,
                            std::uint32_t method);
    void take_bytes(Request &request, proto::Message &message);
    void report_in_order(Caller &caller);
    static void describe(const Request &request, MutableBytes bytes, weft_completion &done);
    void report(Request &request, MutableBytes bytes, Status status);

    /// Null unless it is the user's turn to act on it.
    Request *find(std::uint64_t handle);
    Status refuse_handle(std::uint64_t handle);
    proto::Connection *connection_of(const Request &request) const;
    Status answer(Request &request, const weft_reply_op &op, std::uint64_t code);
    Status queue_reply(Request &request, proto::Connection &client, std::uint64_t code,
                       const weft_reply_op &op);
    /// It takes no more calls from the user, and its sender can have its bytes back.
    void close_request(Request &request);
    void release(Request &request);

    /// Null if it fits into its request.
    Pool *pool_for(std::size_t length)
    {
        if (length <= sizeof(Request::room)) [[likely]]
            return nullptr;
        return length <= proto::Chunk::capacity ? &endpoint_.engine.chunks : &buffers_;
    }
    /// Replaces its bytes with room for so many. The pool has a block.
    void resize(Request &request, std::size_t length)
    {
        if (std::max(request.bytes.size(), length) > request.room.size()) [[unlikely]]
            return resize_in_pools(request, length);
        request.bytes = {request.room.data(), length};
    }
    void resize_in_pools(Request &request, std::size_t length);

    std::map<std::uint32_t, void *> methods_;
    std::deque<Caller> callers_; ///< By their peers' slots.
    List<Caller, Caller> ready_;
    List<Caller, Caller> over_budget_;
    HandleTable<Request> handles_;
    Pool buffers_;
    std::size_t admitted_ = 0;
    std::size_t buffered_ = 0;  ///< The bytes of their buffers.
    const std::size_t budget_;  ///< For their records and their buffers together.
    bool has_arrivals_ = false; ///< Some unexpected messages may be requests.
    std::size_t waiting_ = 0;
};

} // namespace weft::rpc
