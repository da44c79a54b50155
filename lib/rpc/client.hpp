// SPDX-License-Identifier: BSD-3-Clause
// The calls that one endpoint makes. Each is a send of its request and a receive for its reply.
//
// A request that has left may have run, so it is never sent twice. That would make a client's first
// call after a server's restart fail. So requests leave only on a connection that has answered
// lately. Until then they are held, while a probe finds out, and a second one connects afresh.
#pragma once

#include "core/endpoint.hpp"
#include "match/key_index.hpp"
#include "rpc/recent_time.hpp"

#include <weft/rpc.h>

#include <map>
#include <optional>

namespace weft::rpc {

class Client final : public core::InternalProtocol, public proto::CallHandler {
public:
    static constexpr Kind kind = Kind::rpc_client;
    explicit Client(core::Endpoint &owner);

    Status call(const weft_call_op &op);
    std::size_t pending() const { return pending_; }
    /// Those that wait until their server has shown that it is there.
    std::size_t held() const;

    proto::Completions *take(proto::Connection &from, wire::EagerFrame frame, std::uint64_t tag,
                             weft_completion &done) noexcept override;
    /// It is a reply that comes too late.
    bool consume_unexpected(const Label &) override { return true; }
    void peer_failed(PeerId, const Error &) override {}
    void connection_replaced(PeerId peer, Status status) override;
    void run() noexcept override;
    bool cancel_for_user(const void *context) override;
    void release_for_close() override;

private:
    struct Probe;
    struct Call;
    using Deadlines = std::multimap<Instant, Call *>;

    /// For the send and the receive of a call.
    struct Handler final : core::CompletionHandler {
        Handler(Client &owner, Call &of) : client(owner), call(of) {}
        void finished(const weft_completion &result) noexcept override;

        Client &client;
        Call &call;
    };

    /// It becomes its completion. Until then `buffer` is the request, and `result` has the room.
    struct Call : proto::Operation, ListNode<Probe> {
        explicit Call(Client &owner) : handler(owner, *this) {}

        Handler handler;
        Probe *held_by = nullptr;
        proto::Send *request = nullptr;  ///< Unless it has left, or is held.
        proto::Receive *reply = nullptr; ///< Null while it is held, and once the reply has ended.
        bool has_left = false;           ///< The server may have got it.
        bool is_indexed = false;
        Instant deadline = Instant::max();
        std::optional<Deadlines::iterator> sorted; ///< Only one that is indexed has it.
        match::IndexLinks<Call> by_context;
    };

    struct ByContext {
        static match::Key key(const void *context)
        {
            return {reinterpret_cast<std::uintptr_t>(context), 0};
        }
        static match::Key key(const Call &call) { return key(call.result.context); }
        static auto &links(Call &call) { return call.by_context; }
    };

    struct Probe final : core::CompletionHandler {
        Probe(Client &owner, PeerId to) : client(owner), peer(to) {}
        void finished(const weft_completion &result) noexcept override;

        Client &client;
        PeerId peer;
        bool may_retry = false; ///< Its connection is an old one.
        List<Call, Probe> held;
        std::size_t held_count = 0;
    };

    void poll_worker();
    bool is_probing(PeerId peer) const;
    Call &create_call(const weft_call_op &op, PeerId peer);
    bool is_trusted(const proto::Connection &connection) const;
    void note_answer(proto::Connection &connection) const;
    /// For a call that cannot leave at once. It connects, and probes, if need be.
    Status hold_or_queue(const weft_call_op &op);
    Result<Probe *> probe_for(PeerId named, const proto::Connection &connection);
    Status send_probe(Probe &probe, const proto::Connection &connection);
    void end_probe(Probe &probe, Status status);
    static void unhold(Call &call);

    /// The caller has made sure of two blocks, and flushes.
    void queue_request(Call &call, proto::Connection &connection);
    /// Uses up the id that the request has had.
    void await_reply(Call &call, const proto::Connection &connection);
    void on_reply(Call &call, const weft_completion &result);
    /// Gives both buffers back, and reports the call. False if it has to be tried again later.
    bool end(Call &call, Status status);
    void report(Call &call, Status status);
    void unlist(Call &call);

    // Most calls end before a timer or a cancel looks for them, so only those two index and sort.

    /// The oldest of the newest calls for which that member is false. Null if there is none.
    Call *first_without(auto Call::*member) const;
    void index_contexts();
    /// False if memory is short.
    bool sort_deadlines();
    void unindex(Call &call);

    RecentTime now_;
    List<Call, proto::Operation> calls_; ///< In the order of posting.
    std::size_t pending_ = 0;
    std::uint64_t next_id_ = 1;
    Deadlines deadlines_;
    std::map<PeerId, Probe> probes_;
    match::KeyIndex<Call, ByContext> by_context_;
};

} // namespace weft::rpc
