// SPDX-License-Identifier: BSD-3-Clause
#include "core/internal_protocol.hpp"

#include "core/internal_messages.hpp"
#include "core/post.hpp"

namespace weft::core {

void ReservedCompletion::deliver()
{
    queue_->completions.push(*std::exchange(operation_, nullptr));
    --queue_->bindings;
}

void ReservedCompletion::drop()
{
    if (!operation_)
        return;
    queue_->worker.engine.blocks.give_back(std::exchange(operation_, nullptr));
    --queue_->bindings;
}

[[gnu::flatten]] Status InternalProtocol::send(const Label &label, Bytes message,
                                               CompletionHandler *waiter, std::uint32_t flags)
{
    proto::Connection *connection = connection_to(label.peer);
    if (!connection || (flags & ~WEFT_INJECT) != 0 ||
        !send_at_once(*connection, label.tag, label.data, message)) [[unlikely]]
        return queue_send(label, message, waiter, flags);
    connection->channel->flush();
    return WEFT_OK;
}

[[gnu::noinline]] Status InternalProtocol::queue_send(const Label &label, Bytes message,
                                                      CompletionHandler *waiter,
                                                      std::uint32_t flags)
{
    if (!is_connected(label.peer))
        if (const Status dialled = endpoint_.connections.connect_internal(label.peer); dialled < 0)
            return dialled;
    proto::Connection &connection = *connection_to(label.peer);
    proto::Send *send = create_send(connection, label.tag, label.data, message, waiter);
    if (!send)
        return refuse(endpoint_.engine.shortage());
    send->level = level_of(flags);
    const Status status = queue_or_destroy(connection, *send, flags);
    if (status >= 0)
        connection.channel->flush();
    return status;
}

Status InternalProtocol::receive(const Label &label, std::uint64_t ignore, const Room &room,
                                 CompletionHandler &waiter)
{
    match::UnexpectedQueue &waiting = endpoint_.matcher(wire::Label::internal).unexpected;
    auto *message = static_cast<proto::Message *>(
        waiting.empty() ? nullptr : waiting.find({{label.tag, source_of(label.peer)}, ignore}));
    const bool awaits_peer = !message && label.peer != PeerId::any;
    if (endpoint_.closing || (awaits_peer && !is_connected(label.peer)))
        if (const Status dialled = endpoint_.connections.connect_internal(label.peer); dialled < 0)
            return dialled;

    proto::Receive *receive = create_receive(endpoint_, room, waiter);
    if (!receive)
        return refuse(endpoint_.engine.shortage());
    if (message)
        proto::deliver_waiting(waiting, *message, *receive);
    else
        post_receive(endpoint_, *receive, source_of(label.peer), label.tag, ignore);
    return WEFT_QUEUED;
}

void InternalProtocol::cancel(const CompletionHandler &waiter)
{
    while (core::cancel(endpoint_, &waiter) == WEFT_OK) {
    }
}

bool InternalProtocol::is_waiting(const Label &label)
{
    return endpoint_.matcher(wire::Label::internal)
        .unexpected.find({{label.tag, source_of(label.peer)}, 0});
}

proto::Connection *InternalProtocol::connection_to(PeerId peer) const
{
    const proto::Route *route = endpoint_.route_to(peer);
    return route ? route->connection : endpoint_.connections.find(peer);
}

PeerId InternalProtocol::source_of(PeerId peer) const
{
    return endpoint_.connections.source_of(peer);
}

void InternalProtocol::sweep()
{
    // Those that stay go to the back, so that their order holds.
    const match::UnexpectedQueue &waiting = endpoint_.matcher(wire::Label::internal).unexpected;
    for (const match::Unexpected *first_kept = nullptr; waiting.front() != first_kept;) {
        auto &message = static_cast<proto::Message &>(*waiting.front());
        proto::take(message);
        if (endpoint_.consumes_unexpected(message)) {
            proto::discard(message, false);
            continue;
        }
        proto::account(message, +1);
        endpoint_.matcher(wire::Label::internal).unexpected.push(message);
        first_kept = first_kept ? first_kept : &message;
    }
}

void InternalProtocol::schedule() { endpoint_.worker.scheduled_protocols.include(*this); }

void InternalProtocol::schedule_at(Instant time)
{
    Worker &worker = endpoint_.worker;
    due_at_ = std::min(due_at_, time);
    worker.timed_protocols.include(*this);
    worker.protocols_due_at = std::min(worker.protocols_due_at, time);
}

Status InternalProtocol::reserve(ReservedCompletion &report, weft_cq *queue, Direction direction)
{
    auto *chosen = reinterpret_cast<CompletionQueue *>(queue);
    if (!chosen)
        chosen = direction == Direction::send ? endpoint_.send_queue : &endpoint_.recv_queue;
    if (chosen != &endpoint_.own_queue)
        if (const Result<> usable = chosen->check_bindable(&endpoint_.worker); !usable)
            return refuse(usable.error());
    if (direction == Direction::send && chosen->completions.is_at_limit())
        return WEFT_AGAIN;
    report.drop();
    report.operation_ = endpoint_.engine.create<proto::Operation>();
    if (!report)
        return refuse(endpoint_.engine.shortage());
    report.result_ = &report.operation_->result;
    report.queue_ = chosen;
    ++chosen->bindings;
    return WEFT_OK;
}

void InternalProtocol::count(Status status) { proto::count(endpoint_.counters.send, status); }

std::uint64_t InternalProtocol::explain(std::string words)
{
    return endpoint_.worker.runtime.error_texts.add(std::move(words));
}

bool InternalProtocol::is_self(const Address &address) const
{
    return endpoint_.worker.runtime.peers.same(address, endpoint_.address());
}

bool InternalProtocol::is_in_pool(Bytes memory) const
{
    return endpoint_.worker.runtime.shared_pool.holds(memory);
}

Result<> InternalProtocol::check(PeerId peer) const
{
    return endpoint_.worker.runtime.peers.check(peer);
}

Result<Address> InternalProtocol::address_of(PeerId peer) const
{
    WEFT_TRY(check(peer));
    return endpoint_.worker.runtime.peers.address_of(peer);
}

std::string InternalProtocol::name_of(PeerId peer) const { return endpoint_.name_of(peer); }

std::string InternalProtocol::failure_of(PeerId peer, Status status) const noexcept
try {
    const Error failure = endpoint_.worker.runtime.peers.last_failure(peer);
    return failure.status == status ? failure.message : weft_status_text(status);
} catch (const std::bad_alloc &) {
    return no_memory;
}

} // namespace weft::core
