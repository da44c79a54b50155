// SPDX-License-Identifier: BSD-3-Clause
#include "proto/dispatch.hpp"

#include "proto/eager.hpp"
#include "proto/failure.hpp"
#include "proto/grant.hpp"
#include "proto/rendezvous.hpp"
#include "proto/segment.hpp"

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
    default:
        return false;
    }
    return in.ok();
}

bool dispatch_frame(Connection &to, wire::FrameHeader header, Bytes body)
{
    if (header.type != FrameType::eager) [[unlikely]]
        return dispatch_other(to, header, body);
    wire::Reader in(body);
    const auto label = wire::Label::read(in, header);
    if (in.ok()) [[likely]]
        on_eager(to, label, in.rest());
    return in.ok();
}

} // namespace

void dispatch(std::span<const link::Packet> burst)
{
    for (const link::Packet &packet : burst) {
        Connection &connection = Connection::of(*packet.channel);
        wire::Reader in(packet.bytes);
        while (!in.rest().empty() && !connection.failed()) {
            const auto header = std::bit_cast<wire::FrameHeader>(in.get<std::uint32_t>());
            const Bytes body = in.take(header.length);
            if (!in.ok() || !dispatch_frame(connection, header, body)) [[unlikely]]
                violation(connection, "a malformed frame");
        }
    }
}

} // namespace weft::proto
