// SPDX-License-Identifier: BSD-3-Clause
// An endpoint as the protocols see it: where messages are matched, and where results go.
#pragma once

#include "proto/engine.hpp"

#include <array>
#include <vector>

namespace weft::proto {

/// Finished operations, until the user reads them.
struct Completions {
    List<Operation, Operation> ready;
    std::size_t count = 0;

    /// During a poll, and while nothing older is ready: what is left of the caller's array.
    weft_completion *direct = nullptr;
    weft_completion *direct_end = nullptr;
};

struct Matcher {
    match::PostedQueue posted;
    match::UnexpectedQueue unexpected;
};

/// Kept for each peer in use, at its slot.
struct Route {
    PeerId peer = PeerId::any;
    Connection *connection = nullptr; ///< Null exactly if `peer` is any.
    std::size_t directed = 0;         ///< Posted receives that name the peer.
};

class Scope {
public:
    Matcher &matcher(std::uint32_t flags) { return matchers[(flags & WEFT_UNTAGGED) != 0 ? 1 : 0]; }

    /// Takes a receive off the posted queue.
    void withdraw(Matcher &from, Receive &receive)
    {
        from.posted.remove(receive);
        if (const PeerId source = receive.pattern.wanted.source; source != PeerId::any)
            --routes[slot_of(source)].directed;
    }

    /// Takes the oldest receive that matches, if any does.
    Receive *match(const wire::Label &label, PeerId source)
    {
        Matcher &queues = matcher(label.flags);
        auto *receive = static_cast<Receive *>(queues.posted.find({label.tag, source}));
        if (receive)
            withdraw(queues, *receive);
        return receive;
    }

    /// Reports an operation whose result is filled in. It must be on no list.
    void report(Operation &operation, Completions &to)
    {
        if (weft_segment *block = operation.buffer.vector()) [[unlikely]]
            engine.blocks.give_back(block);
        if (operation.quiet && operation.result.status == WEFT_OK) {
            engine.blocks.give_back(&operation);
            return;
        }
        to.ready.push_back(operation);
        ++to.count;
        to.direct_end = to.direct;
    }

    void complete(Receive &receive)
    {
        --receives_pending;
        report(receive, received);
    }

    void fail(Receive &receive, Status status)
    {
        receive.result.length = receive.result.lost = 0;
        receive.result.status = status;
        complete(receive);
    }

    /// Ends a receive that was withdrawn without a message.
    void fail_unmatched(const Matcher &from, Receive &receive, Status status)
    {
        receive.result.context = receive.context;
        receive.result.buffer = receive.buffer.start();
        receive.result.tag = receive.pattern.wanted.tag;
        receive.result.data = 0;
        receive.result.peer = static_cast<weft_peer>(receive.pattern.wanted.source);
        receive.result.flags =
            &from == &matcher(WEFT_UNTAGGED) ? WEFT_RECV | WEFT_UNTAGGED : WEFT_RECV;
        fail(receive, status);
    }

    /// A peer that is closing turned down a message which no receive had taken.
    virtual void refused_by(Connection &connection) = 0;

    /// The connection has just failed, and takes no new operations from now on.
    virtual void disconnected(Connection &connection, const Error &error) = 0;

    /// Nothing refers to the failed connection any more.
    virtual void forget(Connection &connection) = 0;

    Engine &engine;
    Completions &sent;
    Completions &received;
    std::vector<Route> routes;
    std::size_t receives_pending = 0;
    std::array<Matcher, 2> matchers;

protected:
    Scope(Engine &worker_engine, Completions &sent_to, Completions &received_to)
        : engine(worker_engine), sent(sent_to), received(received_to)
    {
    }
    ~Scope() = default;
};

} // namespace weft::proto
