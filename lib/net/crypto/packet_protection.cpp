// SPDX-License-Identifier: BSD-3-Clause
#include "net/crypto/packet_protection.hpp"

namespace weft::net {
namespace {

using wire::PacketHeader;

constexpr std::size_t checksum_size = sizeof(std::uint32_t);

/// Each path numbers its own packets, so the path is part of the nonce.
std::uint64_t nonce_of(const PacketHeader &header, std::uint64_t number)
{
    return std::uint64_t{header.path} << 56 | number;
}

} // namespace

PacketProtection::PacketProtection(Mode mode, const SessionKeys &keys, std::uint32_t key_lifetime)
    : mode_(mode), key_lifetime_(key_lifetime)
{
    if (mode == Mode::checksummed)
        control_offset_ += checksum_size;
    if (!encrypts())
        return;
    control_offset_ += sizeof(wire::Tag);
    send_.set_key(keys.send);
    receive_.set_key(keys.receive);
}

Datagram PacketProtection::seal(std::byte *out, PacketHeader header, std::uint64_t number,
                                Bytes body, Bytes tail)
{
    header.flags |= static_cast<std::uint8_t>(mode_);
    header.number = static_cast<std::uint32_t>(number);
    if (!encrypts()) {
        wire::Writer writer(out);
        writer.put(header);
        if (mode_ == Mode::checksummed)
            writer.put(wire::crc32c({wire::bytes_of(header), body, tail}));
        return {{out, writer.put_bytes(body).position()}, tail};
    }

    // Waiting for the peer to see each key keeps the two within one update of each other.
    if (++sealed_ > key_lifetime_ && is_send_key_seen_) [[unlikely]] {
        send_.set_key(send_.next_key());
        ++send_epoch_;
        sealed_ = 1;
        is_send_key_seen_ = false;
    }
    header.epoch = send_epoch_ & epoch_mask;

    send_.begin_sealing(nonce_of(header, number), wire::bytes_of(header));
    send_.update(body, out + control_offset_);
    send_.update(tail, out + control_offset_ + body.size());
    wire::Writer(out).put(header, send_.end_sealing());
    return {{out, control_offset_ + body.size() + tail.size()}, {}};
}

bool PacketProtection::choose_opener(unsigned epoch)
{
    if (epoch == (receive_epoch_ & epoch_mask)) [[likely]] {
        opener_ = &receive_;
    } else if (epoch == ((receive_epoch_ + 1) & epoch_mask)) {
        if (!has_next_)
            next_.set_key(receive_.next_key());
        has_next_ = true;
        opener_ = &next_;
    } else if (receive_epoch_ != 0 && epoch == ((receive_epoch_ - 1) & epoch_mask)) {
        opener_ = &previous_;
    } else {
        return false;
    }
    return true;
}

bool PacketProtection::begin_opening(const PacketHeader &header, std::uint64_t number,
                                     Bytes datagram)
{
    constexpr unsigned modes = PacketHeader::encrypted | PacketHeader::checksummed;
    if (Mode(header.flags & modes) != mode_ || datagram.size() < overhead()) [[unlikely]]
        return false;
    if (mode_ == Mode::checksummed)
        return wire::load_once<std::uint32_t>(&datagram[sizeof header]) ==
               wire::crc32c({wire::bytes_of(header), datagram.subspan(control_offset_)});
    if (!encrypts())
        return true;
    if (!choose_opener(header.epoch)) [[unlikely]]
        return false;

    opener_->begin_opening(nonce_of(header, number), wire::bytes_of(header));
    return true;
}

bool PacketProtection::end_opening(const PacketHeader &header, Bytes datagram)
{
    if (!encrypts())
        return true;
    if (!opener_->end_opening(wire::load_once<wire::Tag>(&datagram[sizeof header]))) [[unlikely]]
        return false;
    if (opener_ == &next_) [[unlikely]] {
        previous_ = std::exchange(receive_, std::exchange(next_, {}));
        has_next_ = false;
        ++receive_epoch_;
    }

    return true;
}

} // namespace weft::net
