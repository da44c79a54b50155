// SPDX-License-Identifier: BSD-3-Clause
// Closing an endpoint, so that no side touches its buffers afterwards.
#include "core/endpoint.hpp"
#include "proto/failure.hpp"
#include "proto/msg/buffered_recv.hpp"
#include "proto/msg/claim.hpp"
#include "proto/msg/message.hpp"
#include "runtime/text.hpp"

namespace weft::core {

using proto::Connection;

void Endpoint::refuse_shared_unexpected()
{
    const auto is_ours = [this](const proto::Message &message) {
        return &message.connection->scope == this;
    };
    for (proto::Matcher &queues : receiver->matchers) {
        queues.unexpected.for_each([&](match::Unexpected &waiting) {
            if (auto &message = static_cast<proto::Message &>(waiting); is_ours(message)) {
                proto::take(message);
                proto::discard(message, true);
            }
        });
    }
    for (proto::Claim &claim : receiver->claims)
        if (is_ours(*claim.message))
            proto::discard(proto::give_up(*receiver, claim), true);
}

void Endpoint::refuse_unexpected()
{
    if (receiver != this)
        refuse_shared_unexpected();
    for (proto::Matcher &queues : matchers) {
        while (auto *message = static_cast<proto::Message *>(queues.unexpected.front())) {
            proto::take(*message);
            proto::discard(*message, true);
        }
    }
    proto::refuse_claimed(*this);
    if (buffered_recv)
        for (Connection &connection : connections_)
            proto::refuse_unlent(connection);
}

void Endpoint::hand_back_receives()
{
    for (proto::Operation &unread : received.ready)
        if ((unread.result.flags & (WEFT_RECV | WEFT_RELEASED)) != 0)
            received.move(unread, receiver->received);
}

bool Endpoint::has_sends_under_way(Duration silence)
{
    for (const Connection &connection : connections_)
        if (!connection.failed() && connection.channel->silent_for() >= silence &&
            (has_unfinished_sends(connection) ||
             proto::Engine::Transmitting::is_listed(connection) ||
             !connection.channel->delivered()))
            return true;
    return false;
}

void Endpoint::linger()
{
    constexpr Duration noticeable_silence = std::chrono::seconds(1);
    constexpr Duration longest_silence = std::chrono::seconds(25);
    const auto until_sent = [this](Duration silence) {
        return [this, silence] {
            // This frees a peer that is closing too, and waits for us in its turn.
            refuse_unexpected();
            return !has_sends_under_way(silence);
        };
    };
    if (worker.linger_until(until_sent({})) || worker.runtime.settings.linger ||
        !worker.reads_its_links())
        return;
    // A peer that was silent has had no chance to take them.
    if (has_sends_under_way(noticeable_silence) &&
        worker.linger_until(until_sent(noticeable_silence), longest_silence))
        worker.linger_until(until_sent({}));
}

Result<> Endpoint::check_protocols_idle() const
{
    for (const std::unique_ptr<InternalProtocol> &each : protocols_)
        if (const char *objection = each ? each->objection_to_closing() : nullptr)
            return make_error(WEFT_ERR_BUSY, objection);
    return {};
}

Result<> Endpoint::close(std::uint32_t quiet)
{
    if (own_worker && worker.dependants != 0)
        return make_error(
            WEFT_ERR_BUSY,
            "regions or other objects are open on the endpoint's own worker; close them first");
    if (Result<> idle = check_protocols_idle(); !idle)
        return idle;
    if (served_ != 0)
        return make_error(WEFT_ERR_BUSY,
                          "the endpoint is the receiver of others; close them first");
    // A member's receives are not its own to drop.
    silenced = static_cast<std::uint8_t>(receiver == this ? quiet : quiet & ~WEFT_RECV);
    fail_posted(WEFT_ERR_CANCELED, PeerId::any);
    if (!std::exchange(closing, true)) {
        const Instant began = worker.runtime.clock->now();
        linger();
        stop_listening();
        const Error closed =
            make_error(WEFT_ERR_CANCELED, "this side closed, having waited for ",
                       to_string(worker.runtime.clock->now() - began),
                       "; wait for sends to complete, or raise --vdev=weft_engine0,linger=TIME");
        for (Connection &connection : connections_)
            proto::fail(connection, closed);
    }
    // A card ends its copies in its own time, whatever the peer does.
    Duration card_time{};
    for (const Connection &connection : connections_)
        if (connection.channel && connection.channel->reaches_regions)
            card_time = std::chrono::seconds(5);
    const auto has_ended = [this] {
        refuse_unexpected();
        return connections_.empty();
    };
    if (!worker.linger_until(has_ended, card_time))
        return make_error(
            WEFT_ERR_BUSY,
            "a stopped peer is in the middle of a copy into a receive "
            "buffer or a region; keep the buffers, and close again when it runs or exits");
    worker.run_protocols(); // What has just failed points at them.
    if (receiver != this && &recv_queue_ == &own_queue)
        hand_back_receives();
    worker.detach(context_);
    return std::move(undelivered_);
}

} // namespace weft::core
