// SPDX-License-Identifier: BSD-3-Clause
#include "proto/dispatch.hpp"

#include "proto/credit/pushback.hpp"
#include "proto/failure.hpp"
#include "proto/msg/confirm.hpp"
#include "proto/msg/rendezvous.hpp"
#include "proto/msg/segment.hpp"
#include "proto/msg/withdrawal.hpp"
#include "proto/rma/initiator.hpp"
#include "proto/rma/list_initiator.hpp"
#include "proto/rma/responder.hpp"

namespace weft::proto {
namespace {

using wire::FrameType;

/// Reads a frame's fields, and calls its handler if they were all there.
template <typename Frame>
void with(wire::Reader &in, auto &&handler)
{
    const auto frame = in.get<Frame>();
    if (in.ok())
        handler(frame);
}

enum class Handling { done, malformed, needs_memory };

Handling handle(Connection &to, wire::FrameHeader header, Bytes body)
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
        with<wire::Rts>(in, [&](auto rts) {
            if (has_memory(std::min(in.rest().size(), link::max_description)))
                on_rts(to, label, rts, in.rest());
        });
        break;
    }
    case FrameType::copy_invitation:
        with<wire::CopyInvitation>(in,
                                   [&](auto invite) { on_copy_invitation(to, invite, in.rest()); });
        break;
    case FrameType::cts:
        with<wire::Cts>(in, [&](auto cts) { on_cts(to, cts); });
        break;
    case FrameType::data:
        with<wire::Data>(in, [&](auto data) { on_data(to, data, in.rest()); });
        break;
    case FrameType::placed:
        with<wire::Placed>(in, [&](auto placed) { on_placed(to, placed); });
        break;
    case FrameType::fin:
        with<wire::Fin>(in, [&](auto fin) { on_fin(to, fin); });
        break;
    case FrameType::withdraw: {
        const auto label = wire::Label::read(in, header);
        with<wire::Withdraw>(in, [&](auto withdraw) { on_withdraw(to, label, withdraw); });
        break;
    }
    case FrameType::abort:
        with<wire::Abort>(in, [&](auto abort) { on_abort(to, abort); });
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
        with<wire::RmaAck>(in, [&](auto answer) { on_rma_ack(to, answer, in.rest()); });
        break;
    case FrameType::list_rts:
        with<wire::ListRts>(in, [&](auto rts) {
            if (has_memory(0))
                rts.is_answer != 0 ? on_list_read_rts(to, rts.id) : on_list_write_rts(to, rts.id);
        });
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

} // namespace

bool refuse_malformed(Connection &from) noexcept
{
    violation(from, "a malformed frame");
    return true;
}

void queue_call_completion(Engine &engine, Completions &queue, const weft_completion &done) noexcept
{
    auto &record = *engine.create<Operation>();
    record.result = done;
    queue.push(record);
    queue.requests += (done.flags & WEFT_REQUEST) != 0 ? 1 : 0;
}

bool dispatch_other(Connection &to, wire::FrameHeader header, Bytes body) noexcept
try {
    const Handling handling = handle(to, header, body);
    return handling == Handling::malformed ? refuse_malformed(to) : handling == Handling::done;
} catch (const std::bad_alloc &) {
    // The frame may be half done, so it cannot wait for memory.
    fail(to, {WEFT_ERR_RESOURCE, {}});
    return true;
}

} // namespace weft::proto
