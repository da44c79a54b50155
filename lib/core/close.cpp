// SPDX-License-Identifier: BSD-3-Clause
#include "core/endpoint.hpp"
#include "proto/failure.hpp"
#include "proto/fence.hpp"
#include "proto/msg/message.hpp"
#include "proto/msg/receive.hpp"
#include "runtime/text.hpp"

namespace weft::core {
namespace {

using proto::Connection;

void refuse_shared_unexpected(Endpoint &endpoint)
{
    const auto is_ours = [&](const proto::Message &message) {
        return &message.connection->scope == &endpoint;
    };
    for (proto::MatchQueues &queues : endpoint.receiver->matchers) {
        queues.unexpected.for_each([&](match::Unexpected &waiting) {
            if (auto &message = static_cast<proto::Message &>(waiting); is_ours(message)) {
                proto::take(message);
                proto::discard(message, true);
            }
        });
    }
    for (proto::Claim &claim : endpoint.receiver->claims)
        if (is_ours(*claim.message))
            proto::discard(proto::give_up(*endpoint.receiver, claim), true);
}

void refuse_unexpected(Endpoint &endpoint)
{
    if (endpoint.receiver != &endpoint)
        refuse_shared_unexpected(endpoint);
    for (proto::MatchQueues &queues : endpoint.matchers) {
        while (auto *message = static_cast<proto::Message *>(queues.unexpected.front())) {
            proto::take(*message);
            proto::discard(*message, true);
        }
    }
    proto::refuse_claimed(endpoint);
    endpoint.for_each_protocol([](InternalProtocol &each) { each.release_for_close(); });
    if (endpoint.buffered_recv)
        for (Connection &connection : endpoint.connections)
            proto::drop_awaiting_buffer(connection);
}

/// A member's own queue closes with it, but the receiver's buffers must all be reported.
void hand_back_receives(Endpoint &endpoint)
{
    for (proto::Operation &unread : endpoint.received.ready)
        if ((unread.result.flags & (WEFT_RECV | WEFT_RELEASED)) != 0)
            endpoint.received.move(unread, endpoint.receiver->received);
}

/// Counts only peers that have been silent for `silence` at least.
bool has_sends_under_way(Endpoint &endpoint, Duration silence)
{
    for (const Connection &connection : endpoint.connections)
        if (!connection.failed() && connection.channel->silent_for() >= silence &&
            (connection.has_unfinished_sends() ||
             proto::Engine::Transmitting::is_listed(connection) ||
             !connection.channel->delivered()))
            return true;
    return false;
}

void linger(Endpoint &endpoint)
{
    constexpr Duration noticeable_silence = std::chrono::seconds(1);
    constexpr Duration longest_silence = std::chrono::seconds(25);
    const auto until_sent = [&](Duration silence) {
        return [&endpoint, silence] {
            // This frees a peer that is closing too, and waits for us in its turn.
            refuse_unexpected(endpoint);
            return !has_sends_under_way(endpoint, silence);
        };
    };
    if (endpoint.worker.linger_until(until_sent({})) || endpoint.worker.runtime.settings.linger ||
        !endpoint.worker.reads_its_links())
        return;
    // A peer that was silent has had no chance to take the sends.
    if (has_sends_under_way(endpoint, noticeable_silence) &&
        endpoint.worker.linger_until(until_sent(noticeable_silence), longest_silence))
        endpoint.worker.linger_until(until_sent({}));
}

/// Busy while an internal protocol still needs the endpoint as it is.
Result<> check_protocols_idle(Endpoint &endpoint)
{
    for (const std::unique_ptr<InternalProtocol> &each : endpoint.protocols)
        if (const char *objection = each ? each->busy_reason() : nullptr)
            return make_error(WEFT_ERR_BUSY, "{}", objection);
    return {};
}

} // namespace

Result<> close(Endpoint &endpoint, std::uint32_t quiet)
{
    if (endpoint.own_worker && endpoint.worker.open_objects != 0)
        return make_error(
            WEFT_ERR_BUSY,
            "regions or other objects are open on the endpoint's own worker; close them first");
    WEFT_TRY(check_protocols_idle(endpoint));
    if (endpoint.members != 0)
        return make_error(WEFT_ERR_BUSY,
                          "the endpoint is the receiver of others; close them first");
    // A member's receives are not its own to drop.
    endpoint.quiet_cancel_flags =
        static_cast<std::uint8_t>(endpoint.receiver == &endpoint ? quiet : quiet & ~WEFT_RECV);
    endpoint.fail_posted(WEFT_ERR_CANCELED, PeerId::any);
    if (!std::exchange(endpoint.closing, true)) {
        const Instant began = endpoint.worker.runtime.clock->now();
        linger(endpoint);
        endpoint.connections.stop_listening();
        const Error closed = make_error(WEFT_ERR_CANCELED,
                                        "this side closed, having waited for {}; wait for sends to "
                                        "complete, or raise --vdev=weft_engine0,linger=TIME",
                                        to_string(endpoint.worker.runtime.clock->now() - began));
        for (Connection &connection : endpoint.connections)
            proto::fail(connection, closed);
    }
    // A card ends its copies in its own time, whatever the peer does.
    Duration card_time{};
    for (const Connection &connection : endpoint.connections)
        if (connection.channel && connection.channel->supports_rma)
            card_time = std::chrono::seconds(5);
    const auto has_ended = [&] {
        refuse_unexpected(endpoint);
        return endpoint.connections.empty();
    };
    if (!endpoint.worker.linger_until(has_ended, card_time))
        return make_error(WEFT_ERR_BUSY,
                          "a stopped peer is in the middle of a copy into a receive buffer or a "
                          "region; keep the buffers, and close again when it runs or exits");
    endpoint.worker.run_protocols(); // The operations that have just failed point at the protocols.
    if (endpoint.receiver != &endpoint && &endpoint.recv_queue == &endpoint.own_queue)
        hand_back_receives(endpoint);
    endpoint.worker.detach(endpoint.number);
    return endpoint.connections.take_first_loss();
}

Result<> rebind_sends(Endpoint &endpoint, CompletionQueue &queue)
{
    WEFT_TRY(queue.check_bindable(&endpoint.worker));
    WEFT_TRY(check_protocols_idle(endpoint));
    const auto have_finished = [&] {
        for (const Connection &connection : endpoint.connections)
            if (connection.has_unfinished_sends())
                return false;
        return true;
    };
    if (!endpoint.worker.linger_until(have_finished))
        return Error{
            WEFT_ERR_BUSY,
            "operations that the endpoint started have not finished; wait for their completions"};
    for (proto::Operation &unread : endpoint.sent->ready)
        if (&queue != endpoint.send_queue && proto::is_failure_of(endpoint, unread))
            endpoint.sent->move(unread, queue.completions);
    endpoint.bind_sends(queue);
    return {};
}

} // namespace weft::core
