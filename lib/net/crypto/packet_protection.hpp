// SPDX-License-Identifier: BSD-3-Clause
// Seals and opens one connection's packets, and updates its keys. No I/O.
#pragma once

#include "net/crypto/noise.hpp"
#include "net/port.hpp"

namespace weft::net {

class PacketProtection {
public:
    enum class Mode : std::uint8_t {
        none = 0,
        encrypted = wire::PacketHeader::encrypted,
        checksummed = wire::PacketHeader::checksummed,
    };

    PacketProtection() = default;
    /// A key seals about `key_lifetime` packets. Throws if memory is short.
    PacketProtection(Mode mode, const SessionKeys &keys, std::uint32_t key_lifetime);

    bool encrypts() const { return mode_ == Mode::encrypted; }
    /// Where a packet's Control starts.
    std::size_t control_offset() const { return control_offset_; }
    std::size_t overhead() const { return control_offset_ + sizeof(wire::Control); }
    std::uint64_t key_updates() const { return send_epoch_; }
    /// The peer has opened a packet that the present key sealed.
    void confirm_key() { is_send_key_seen_ = true; }

    /// Builds a packet at `out`, which has room for all of it. `body` is a Control and the start of
    /// the payload, and `tail` is the rest. If nothing is encrypted, the result points at `tail`
    /// instead of copying it. A path's `number` is never given twice.
    Datagram seal(std::byte *out, wire::PacketHeader header, std::uint64_t number, Bytes body,
                  Bytes tail);

    // A packet is opened by begin_opening(), then read() of all from its Control on, in order, and
    // end_opening(). Nothing that was read can be trusted until the last is true.

    /// False if the packet is too short, or not protected as the two sides have agreed.
    [[nodiscard]] bool begin_opening(const wire::PacketHeader &header, std::uint64_t number,
                                     Bytes datagram);
    /// Returns the plain bytes: at `out` if they were encrypted, and else where they are.
    Bytes read(Bytes part, std::byte *out)
    {
        if (!encrypts())
            return part;
        opener_->update(part, out);
        return {out, part.size()};
    }
    [[nodiscard]] bool end_opening(const wire::PacketHeader &header, Bytes datagram);

private:
    static constexpr unsigned epoch_mask = 0xff;

    bool choose_opener(unsigned epoch);

    Mode mode_ = Mode::none;
    std::uint8_t control_offset_ = sizeof(wire::PacketHeader);
    bool is_send_key_seen_ = true;
    bool has_next_ = false;
    std::uint32_t key_lifetime_ = 0;
    std::uint64_t sealed_ = 0; ///< With the present key.
    std::uint64_t send_epoch_ = 0;
    std::uint64_t receive_epoch_ = 0;

    Cipher send_;
    Cipher receive_;
    Cipher previous_; ///< For packets that a key update has overtaken.
    Cipher next_;     ///< Made when a packet first claims to need it.
    Cipher *opener_ = nullptr;
};

} // namespace weft::net
