// SPDX-License-Identifier: BSD-3-Clause
#include "net/packet_opener.hpp"

namespace weft::net {
namespace {

using wire::Control;
using wire::PacketHeader;

constexpr std::size_t bulk_front = sizeof(Control) + link::bulk_head_size;

std::optional<OpenedPacket> open_bulk(const PacketOpener &opener, const PacketHeader &header,
                                      Bytes datagram)
{
    PacketProtection &protection = opener.protection;
    link::Channel &channel = *opener.channel;
    const Bytes sealed = datagram.subspan(protection.control_offset());
    std::byte *plain = opener.link.plain();
    const Bytes front = protection.read(sealed.first(bulk_front), plain);
    const auto control = wire::load_once<Control>(front.data());
    const Bytes head = front.subspan(sizeof control);
    const std::size_t length = sealed.size() - bulk_front;
    const bool is_new = control.pieces == 0 && opener.window.is_awaited(control.value);

    // The head is not authentic yet, so the engine gives only room that holds nothing so far.
    std::byte *target =
        is_new && protection.encrypts()
            ? channel.bulk_sink->locate(channel, head, length, link::BulkSink::Trust::unverified)
            : nullptr;
    const Bytes tail =
        protection.read(sealed.subspan(bulk_front), target ? target : plain + bulk_front);
    if (!protection.end_opening(header, datagram)) [[unlikely]]
        return std::nullopt;
    if (!target && is_new) {
        target = channel.bulk_sink->locate(channel, head, length, link::BulkSink::Trust::verified);
        if (target)
            std::memcpy(target, tail.data(), length);
    }
    if (!target) {
        opener.link.keep_plain(sealed.size());
        return OpenedPacket{control, {head.data(), head.size() + length}};
    }
    const MutableBytes notice(plain + sizeof control, link::bulk_head_size);
    std::memmove(notice.data(), head.data(), notice.size());
    channel.bulk_sink->note_placed(channel, notice, length);
    opener.link.keep_plain(bulk_front);
    return OpenedPacket{control, notice};
}

} // namespace

std::optional<OpenedPacket> PacketOpener::open(const PacketHeader &header, std::uint64_t number,
                                               Bytes datagram) const
{
    if (!protection.begin_opening(header, number, datagram)) [[unlikely]]
        return std::nullopt;
    const Bytes sealed = datagram.subspan(protection.control_offset());
    if ((header.flags & PacketHeader::bulk) != 0 && header.type == wire::PacketType::data &&
        sealed.size() > bulk_front && channel && channel->bulk_sink)
        return open_bulk(*this, header, datagram);
    const Bytes plain = protection.read(sealed, link.plain());
    if (!protection.end_opening(header, datagram)) [[unlikely]]
        return std::nullopt;
    link.keep_plain(plain.size());
    return OpenedPacket{wire::load_once<Control>(plain.data()), plain.subspan(sizeof(Control))};
}

} // namespace weft::net
