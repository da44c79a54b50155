// SPDX-License-Identifier: BSD-3-Clause
// One address and one matching scope on a worker, with its connections.
#pragma once

#include "endpoint/completion_queue.hpp"
#include "proto/connection.hpp"

#include <memory>

namespace weft::core {

/// What an endpoint makes for itself if it is not given them. A base, so as to be built first.
struct OwnParts {
    OwnParts(std::unique_ptr<Worker> created, Worker &used)
        : own_worker(std::move(created)), own_queue(used, true)
    {
    }

    std::unique_ptr<Worker> own_worker;
    CompletionQueue own_queue;
};

class Endpoint final : public OwnParts, private proto::Scope {
public:
    /// Receives that may be pending at once. Past it, posts try again.
    static constexpr std::size_t max_receives = std::size_t{1} << 22;

    struct Options {
        const char *listen = nullptr;
        Worker *worker = nullptr;
        CompletionQueue *send_queue = nullptr;
        CompletionQueue *recv_queue = nullptr;
    };

    static Result<std::unique_ptr<Endpoint>> open(Runtime &runtime, const Options &options);
    ~Endpoint();

    /// It may be destroyed afterwards, unless the result is WEFT_ERR_BUSY.
    Result<> close();

    Address address() const { return worker.address(context_); }
    Result<weft_path> path(PeerId peer);

    // In post.cpp. Errors leave their text in last_error.
    Status send(const weft_send_op &op);
    Status recv(const weft_recv_op &op);
    Status send_burst(std::span<const weft_send_op> ops, std::size_t &accepted);
    Status recv_burst(std::span<const weft_recv_op> ops, std::size_t &accepted);

    // For the worker.
    void accept(OpenChannel opened, const Address &sender);
    void mark_awaited_peers();

    Worker &worker;

private:
    Endpoint(std::unique_ptr<Worker> created, Worker &used, const Options &options);

    proto::Route *route_to(PeerId peer)
    {
        const std::uint32_t slot = slot_of(peer);
        const bool known = slot < routes.size() && routes[slot].peer == peer && peer != PeerId::any;
        return known ? &routes[slot] : nullptr;
    }

    Status connect(PeerId peer);
    void adopt(OpenChannel opened, PeerId peer);
    void disconnected(proto::Connection &connection, const Error &error) override;
    void refused_by(proto::Connection &connection) override;
    void note_undelivered(const proto::Connection &connection, const Error &cause);
    void forget(proto::Connection &connection) override;

    struct Posted {
        Status status;
        proto::Connection *unflushed = nullptr; ///< Null unless the send was accepted.
    };
    Posted post_send(const weft_send_op &op);
    Posted post_send_slowly(const weft_send_op &op);
    Status post_recv(const weft_recv_op &op);

    void fail_posted(Status status, PeerId only);
    void refuse_unexpected();
    bool has_sends_under_way();

    CompletionQueue &send_queue_;
    CompletionQueue &recv_queue_;
    ContextId context_{};
    bool closing_ = false;
    Result<> undelivered_; ///< The first peer that accepted sends did not reach.
    List<proto::Connection, proto::Scope> connections_;
};

} // namespace weft::core
