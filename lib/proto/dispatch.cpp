// SPDX-License-Identifier: BSD-3-Clause
#include "proto/dispatch.hpp"

#include "proto/access.hpp"
#include "proto/confirm.hpp"
#include "proto/eager.hpp"
#include "proto/failure.hpp"
#include "proto/grant.hpp"
#include "proto/rendezvous.hpp"
#include "proto/segment.hpp"
#include "proto/service.hpp"

namespace weft::proto {
namespace {

using wire::FrameType;

/// Reads a frame's fields, and calls its handler if they were all there.
template <typename Frame>
void with(wire::Reader &in, auto &&handle)
{
    const auto frame = in.get<Frame>();
    if (in.ok())
        handle(frame);
}

/// False if the frame is of no known type, or too short for its type.
[[gnu::noinline]] bool dispatch_other(Connection &to, wire::FrameHeader header, Bytes body)
{
    wire::Reader in(body);
    switch (header.type) {
    case FrameType::first_segment: {
        const auto label = wire::Label::read(in, header);
        with<wire::FirstSegment>(
            in, [&](auto first) { on_first_segment(to, label, first, in.rest()); });
        break;
    }
    case FrameType::next_segment:
        on_next_segment(to, body);
        break;
    case FrameType::announce: {
        const auto label = wire::Label::read(in, header);
        with<wire::Announce>(in,
                             [&](auto announce) { on_announce(to, label, announce, in.rest()); });
        break;
    }
    case FrameType::invite:
        with<wire::Invite>(in, [&](auto invite) { on_invite(to, invite, in.rest()); });
        break;
    case FrameType::grant:
        with<wire::Grant>(in, [&](auto grant) { on_grant(to, grant); });
        break;
    case FrameType::data:
        with<wire::Data>(in, [&](auto data) { on_data(to, data, in.rest()); });
        break;
    case FrameType::finish:
        with<wire::Finish>(in, [&](auto finish) { on_finish(to, finish); });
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
    case FrameType::access:
        with<wire::Access>(in, [&](auto request) { on_access(to, request, in.rest()); });
        break;
    case FrameType::access_data:
        on_access_data(to, body);
        break;
    case FrameType::fetched:
        on_fetched(to, body);
        break;
    case FrameType::answer:
        with<wire::Answer>(in, [&](auto answer) { on_answer(to, answer); });
        break;
    default:
        return false;
    }
    return in.ok();
}

/// Returns what a pause leaves of the packet.
Bytes dispatch_packet(Connection &to, Bytes bytes, OnShortage &on_shortage)
{
    for (wire::Reader packet(bytes); !packet.rest().empty() && !to.failed();) {
        const Bytes rest = packet.rest();
        const auto header = std::bit_cast<wire::FrameHeader>(packet.get<std::uint32_t>());
        wire::Reader body(packet.take(header.length));
        if (!packet.ok() || header.type != FrameType::eager) [[unlikely]] {
            if (!packet.ok() || !dispatch_other(to, header, body.rest()))
                violation(to, "a malformed frame");
            continue;
        }

        const auto label = wire::Label::read(body, header);
        if (!body.ok()) [[unlikely]]
            violation(to, "a malformed frame");
        else if (deliver_eager(to, label, body.rest())) [[likely]]
            on_shortage = on_shortage == OnShortage::keep ? OnShortage::keep : OnShortage::pause;
        else if (on_shortage == OnShortage::pause)
            return rest;
        else
            keep_eager(to, label, body.rest());
    }
    return {};
}

} // namespace

std::span<link::Packet> dispatch(std::span<link::Packet> burst, OnShortage on_shortage)
{
    for (; !burst.empty(); burst = burst.subspan(1)) {
        link::Packet &packet = burst.front();
        Connection &connection = Connection::of(*packet.channel);
        try {
            if (const Bytes rest = dispatch_packet(connection, packet.bytes, on_shortage);
                !rest.empty()) {
                packet.bytes = rest;
                break;
            }
        } catch (const std::bad_alloc &) {
            // Only the words for a failure take memory, so the connection was failing anyway.
            fail(connection, {WEFT_ERR_RESOURCE, {}});
        }
    }
    return burst;
}

} // namespace weft::proto
