// SPDX-License-Identifier: BSD-3-Clause
// A protocol on top of an endpoint's messages: collectives, connection management or remote calls.
// Its messages have a matching space of their own, and it runs within the worker's polls. The C ABI
// cannot serve it, because calls on a worker do not nest.
#pragma once

#include "runtime/address.hpp"
#include "runtime/clock.hpp"
#include "runtime/list.hpp"
#include "runtime/peer_id.hpp"
#include "runtime/segments.hpp"
#include "runtime/stats.hpp"

#include <bit>

namespace weft::proto {
struct Connection;
struct Operation;
} // namespace weft::proto

namespace weft::core {

class CompletionQueue;
class Endpoint;

/// What an internal protocol's sends and receives report to, in a later step of a poll. Each result
/// comes only once, so the handler must cope if memory is short.
class CompletionHandler {
public:
    virtual void finished(const weft_completion &result) noexcept = 0;

protected:
    ~CompletionHandler() = default;
};

/// A completion for the user. Its room is taken first, so that reporting cannot fail.
class ReservedCompletion {
public:
    ReservedCompletion() = default;
    ReservedCompletion(const ReservedCompletion &) = delete;
    ReservedCompletion &operator=(const ReservedCompletion &) = delete;
    ~ReservedCompletion() { drop(); }

    explicit operator bool() const { return operation_ != nullptr; }
    /// To be filled in where it lies, before deliver().
    weft_completion &result() { return *result_; }
    void deliver();
    void drop();

private:
    friend class InternalProtocol;

    proto::Operation *operation_ = nullptr;
    weft_completion *result_ = nullptr;
    CompletionQueue *queue_ = nullptr;
};

/// Its statuses leave their text in last_error.
class InternalProtocol : public ListNode<InternalProtocol>, public ListNode<Instant> {
public:
    /// The protocol that a message belongs to.
    enum class Kind : std::uint8_t { collectives, connections, rpc_client, rpc_server };
    static constexpr std::size_t kinds = 4;

    /// Tags start with the bits 0, 10, 110 or 111.
    static Kind kind_of(std::uint64_t tag) { return Kind(std::min(std::countl_one(tag), 3)); }

    struct Label {
        PeerId peer;
        std::uint64_t tag;
        std::uint64_t data = 0;
    };

    /// Where a message goes. The buffer or the consumer is the `buffer` of the completion.
    struct Room {
        Room(MutableBytes buffer) : start(buffer.data()), length(buffer.size()) {}
        Room(ByteConsumer &to, std::size_t most) : consumer(&to), length(most) {}

        std::byte *start = nullptr;
        ByteConsumer *consumer = nullptr;
        std::size_t length;
    };

    explicit InternalProtocol(Endpoint &owner) : endpoint_(owner) {}
    InternalProtocol(const InternalProtocol &) = delete;
    InternalProtocol &operator=(const InternalProtocol &) = delete;
    virtual ~InternalProtocol()
    {
        List<InternalProtocol, InternalProtocol>::exclude(*this);
        List<InternalProtocol, Instant>::exclude(*this);
    }

    // The endpoint calls these. It calls the first four in the middle of its own work, so they only
    // take note, and call schedule().

    /// A message has come that no receive took. True drops it.
    virtual bool consume_unexpected(const Label &label) = 0;
    virtual void peer_connected(PeerId /*peer*/) {}
    virtual void peer_failed(PeerId peer, const Error &error) = 0;
    /// The connection on which it sent has failed, but a second one still leads to the peer.
    virtual void connection_replaced(PeerId /*peer*/, Status) {}
    /// After schedule().
    virtual void run() noexcept = 0;
    /// Ten times a second.
    virtual void check_liveness(Instant /*now*/) {}
    /// Says what one of its messages is for.
    virtual void describe(const Label & /*label*/, StatsRow & /*row*/) const {}
    /// Why the endpoint cannot close, or null.
    virtual const char *busy_reason() const { return nullptr; }
    /// For weft_cancel. False if it has no such operation of the user's, or it is too late.
    virtual bool cancel_for_user(const void * /*context*/) { return false; }
    /// Gives up what the protocol holds. A closing endpoint calls it after each poll.
    virtual void release_for_close() {}

    // The protocol calls these.

    Endpoint &endpoint() const { return endpoint_; }

    /// Returns WEFT_OK if the send is done, and then does not call `waiter`, which may be null. The
    /// flags are WEFT_INJECT, WEFT_ARRIVED and WEFT_DELIVERED.
    Status send(const Label &label, Bytes message, CompletionHandler *waiter,
                std::uint32_t flags = 0);
    Status receive(const Label &label, std::uint64_t ignore, const Room &room,
                   CompletionHandler &waiter);
    /// Withdraws what can be withdrawn of the waiter's operations.
    void cancel(const CompletionHandler &waiter);
    bool is_waiting(const Label &label);
    bool is_connected(PeerId peer) const { return connection_to(peer); }
    /// Has consume_unexpected() see each waiting message again.
    void sweep();
    void schedule();
    /// Schedules it at the first tick from then on, unless it has asked for an earlier one.
    void schedule_at(Instant time);
    bool is_due_by(Instant time) const { return due_at_ <= time; }

    enum class Direction : std::uint8_t { send, receive };
    /// If `queue` is null, it takes the endpoint's queue for that direction.
    Status reserve(ReservedCompletion &report, weft_cq *queue, Direction direction);
    /// Adds to the endpoint's counter of sends.
    void count(Status status);
    /// For the `data` of a failed completion: what weft_explain is to say.
    std::uint64_t explain(std::string words);

    /// The handle that its messages have, which differs if this one is a second name for the peer.
    PeerId source_of(PeerId peer) const;
    bool is_self(const Address &address) const;
    /// Whether local peers read and write that memory with loads and stores.
    bool is_in_pool(Bytes memory) const;
    Result<> check(PeerId peer) const;
    /// Refuses what check() refuses.
    Result<Address> address_of(PeerId peer) const;
    std::string name_of(PeerId peer) const;
    /// Why its connection last failed, if it did with this status.
    std::string failure_of(PeerId peer, Status status) const noexcept;

protected:
    /// Null if there is none.
    proto::Connection *connection_to(PeerId peer) const;

    Endpoint &endpoint_;

private:
    /// For a send that cannot leave at once.
    Status queue_send(const Label &label, Bytes message, CompletionHandler *waiter,
                      std::uint32_t flags);

    friend class Worker;
    Instant due_at_ = Instant::max();
};

} // namespace weft::core
