// SPDX-License-Identifier: BSD-3-Clause
#include "proto/dispatch.hpp"

#include "proto/credit/pushback.hpp"
#include "proto/failure.hpp"
#include "proto/msg/confirm.hpp"
#include "proto/msg/eager.hpp"
#include "proto/msg/rendezvous.hpp"
#include "proto/msg/segment.hpp"
#include "proto/rma/initiator.hpp"
#include "proto/rma/responder.hpp"

namespace weft::proto {
namespace {

using wire::FrameType;

OnUnexpected after_a_match(OnUnexpected before)
{
    return before == OnUnexpected::keep ? OnUnexpected::keep : OnUnexpected::pause;
}

/// Reads a frame's fields, and calls its handler if they were all there.
template <typename Frame>
void with(wire::Reader &in, auto &&handle)
{
    const auto frame = in.get<Frame>();
    if (in.ok())
        handle(frame);
}

enum class Handling { done, malformed, needs_memory };

Handling dispatch_other(Connection &to, wire::FrameHeader header, Bytes body)
{
    wire::Reader in(body);
    bool needs_memory = false;
    const auto has_memory = [&](std::size_t buffered) {
        needs_memory = !reserve_for_arrival(to.engine, buffered);
        return !needs_memory;
    };
    switch (header.type) {
    case FrameType::first_segment: {
        const auto label = wire::Label::read(in, header);
        with<wire::FirstSegment>(in, [&](auto first) {
            if (has_memory(bytes_to_buffer(to, label, first)))
                on_first_segment(to, label, first, in.rest());
        });
        break;
    }
    case FrameType::next_segment:
        on_next_segment(to, body);
        break;
    case FrameType::rts: {
        const auto label = wire::Label::read(in, header);
        with<wire::Rts>(in, [&](auto announce) {
            if (has_memory(std::min(in.rest().size(), link::max_description)))
                on_rts(to, label, announce, in.rest());
        });
        break;
    }
    case FrameType::copy_invitation:
        with<wire::CopyInvitation>(in,
                                   [&](auto invite) { on_copy_invitation(to, invite, in.rest()); });
        break;
    case FrameType::cts:
        with<wire::Cts>(in, [&](auto grant) { on_cts(to, grant); });
        break;
    case FrameType::data:
        with<wire::Data>(in, [&](auto data) { on_data(to, data, in.rest()); });
        break;
    case FrameType::placed:
        with<wire::Placed>(in, [&](auto placed) { on_placed(to, placed); });
        break;
    case FrameType::fin:
        with<wire::Fin>(in, [&](auto finish) { on_fin(to, finish); });
        break;
    case FrameType::credit:
        with<wire::Credit>(in, [&](auto credit) { on_credit(to, credit); });
        break;
    case FrameType::credit_request:
        with<wire::CreditRequest>(in, [&](auto request) { on_credit_request(to, request); });
        break;
    case FrameType::confirm:
        with<wire::Confirm>(in, [&](auto confirm) { on_confirm(to, confirm); });
        break;
    case FrameType::confirmed:
        with<wire::Confirmed>(in, [&](auto confirmed) { on_confirmed(to, confirmed); });
        break;
    case FrameType::rma_header:
        with<wire::RmaHeader>(in, [&](auto request) {
            if (has_memory(bytes_to_buffer(request)))
                on_rma_request(to, request, in.rest());
        });
        break;
    case FrameType::rma_data:
        if (!to.rma.incoming || has_memory(bytes_to_buffer(to.rma.incoming->request)))
            on_rma_data(to, body);
        break;
    case FrameType::rma_read_data:
        on_rma_read_data(to, body);
        break;
    case FrameType::rma_ack:
        with<wire::RmaAck>(in, [&](auto answer) { on_rma_ack(to, answer); });
        break;
    case FrameType::locate:
        with<wire::Locate>(in, [&](auto locate) { on_locate(to, locate); });
        break;
    case FrameType::located:
        with<wire::Located>(in, [&](auto located) { on_located(to, located, in.rest()); });
        break;
    case FrameType::datagram:
        return to.scope.on_datagram(to.peer, header, body) ? Handling::done : Handling::malformed;
    default:
        return Handling::malformed;
    }
    if (!in.ok())
        return Handling::malformed;
    return needs_memory ? Handling::needs_memory : Handling::done;
}

/// Deals with the first frame of any kind, and returns its size; 0 for a pause before it.
[[gnu::noinline]] std::size_t dispatch_frame(Connection &to, Bytes bytes,
                                             OnUnexpected &on_unexpected) noexcept
try {
    wire::Reader packet(bytes);
    const auto header = std::bit_cast<wire::FrameHeader>(packet.get<std::uint32_t>());
    wire::Reader body(packet.take(header.length));
    const bool eager = header.type == FrameType::eager;
    const auto label = eager ? wire::Label::read(body, header) : wire::Label{};
    Handling handling = Handling::done;
    if (!packet.ok() || !body.ok())
        handling = Handling::malformed;
    else if (!eager)
        handling = dispatch_other(to, header, body.rest());
    else if (deliver_eager(to, label, body.rest()))
        on_unexpected = after_a_match(on_unexpected);
    else if (on_unexpected == OnUnexpected::pause || !keep_eager(to, label, body.rest()))
        return 0;
    if (handling == Handling::malformed)
        violation(to, "a malformed frame");
    return handling == Handling::needs_memory ? 0 : bytes.size() - packet.rest().size();
} catch (const std::bad_alloc &) {
    // Only the words for a failure take memory, so the connection was failing anyway.
    fail(to, {WEFT_ERR_RESOURCE, {}});
    return bytes.size();
}

/// The same if it is a user's message that can be delivered directly, or has to be kept; 0 if not.
[[gnu::always_inline]] inline std::size_t dispatch_directly(Connection &to, Bytes bytes,
                                                            OnUnexpected &on_unexpected)
{
    const std::optional<wire::EagerFrame> frame = wire::EagerFrame::read(bytes);
    if (!frame) [[unlikely]]
        return 0;
    const wire::Label &label = frame->label;
    MatchScope &scope = to.scope;
    MatchQueues &queues = scope.matcher(label.flags);
    auto *receive = static_cast<Receive *>(queues.posted.find({label.tag, to.peer}));
    if (!receive) [[unlikely]] {
        if (on_unexpected == OnUnexpected::pause || scope.receiver != &scope)
            return 0;
        // Member by member: a copy of the whole would go through memory on every path, and stall.
        return keep_eager(to, {label.tag, label.data, label.flags}, frame->payload) ? frame->size
                                                                                    : 0;
    }
    if (!deliver_directly(scope, queues, *receive, to.peer, label, frame->payload)) [[unlikely]]
        return 0;
    to.charge(wire::CreditType::bytes, wire::cost_in_bytes(frame->payload.size()));
    on_unexpected = after_a_match(on_unexpected);
    return frame->size;
}

} // namespace

std::span<link::Packet> dispatch(std::span<link::Packet> burst, OnUnexpected on_unexpected)
{
    for (link::Packet &packet : burst) {
        Connection &to = Connection::of(*packet.channel);
        for (Bytes bytes = packet.bytes; !bytes.empty() && !to.failed();) {
            std::size_t size = dispatch_directly(to, bytes, on_unexpected);
            if (size == 0) [[unlikely]]
                size = dispatch_frame(to, bytes, on_unexpected);
            if (size == 0) [[unlikely]] {
                packet.bytes = bytes;
                return {&packet, std::to_address(burst.end())};
            }
            bytes = bytes.subspan(size);
        }
    }
    return {};
}

} // namespace weft::proto
