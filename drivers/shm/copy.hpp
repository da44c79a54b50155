// SPDX-License-Identifier: BSD-3-Clause
// A large message, copied by both sides at once. It is cut into units. The receiver claims them
// from the front and the sender from the back, in one shared word, until the two meet; so a busy
// sender loses nothing, and from one message to the next each core keeps the same half in cache.
#pragma once

#include "link/channel.hpp"
#include "runtime/shared_pool.hpp"
#include "shm/layout.hpp"
#include "shm/peer_memory.hpp"

#include <array>

namespace weft::shm {

class Copier;

/// One side's part in one message.
class Copy final : public link::Transfer {
public:
    State advance() override;
    void release() override { in_use_ = false; }

private:
    friend class Copier;

    struct Claim {
        std::uint16_t first = 0;
        std::uint16_t count = 0;
    };

    State read_some();
    State help_some();
    Claim claim(std::size_t most_bytes);
    bool copy(const Claim &units);

    bool in_use_ = false;
    bool failed_ = false;
    Copier *copier_ = nullptr;
    Direction direction_ = Direction::read;
    CopySlot *slot_ = nullptr;
    std::uint32_t generation_ = 0;
    std::uint16_t units_ = 0;
    std::uint16_t claimed_ = 0; ///< By this side.
    std::size_t unit_size_ = 0;
    std::size_t share_ = 0; ///< The bytes to claim at a time.
    std::size_t length_ = 0;
    Segments local_;
    RemoteBuffer remote_;
};

/// The copies of one connection.
class Copier {
public:
    Copier(Control &ours, Control &theirs, const SharedPool &own_pool)
        : ours_(ours), theirs_(theirs), own_pool_(own_pool)
    {
    }

    link::Read read(Bytes description, Segments target, std::size_t length);
    link::Transfer *assist(Bytes invitation, Segments source);

    PeerMemory memory;
    std::atomic<bool> aborted = false;   ///< This side has ended the connection.
    std::atomic<bool> peer_left = false; ///< It copies no more: it has exited, or let go.
    std::atomic<bool> damaged = false;   ///< A slot held what neither side could have written.

private:
    friend class Copy;

    void prepare(Copy &copy, Direction direction, Segments local, const RemoteBuffer &remote,
                 std::size_t length);

    Control &ours_;
    Control &theirs_;
    const SharedPool &own_pool_;
    std::uint32_t generation_ = 0;
    std::array<Copy, copy_slots> reads_;
    /// Twice as many: the next invitation for a slot can come before we have seen the last end.
    std::array<Copy, 2 * copy_slots> helps_;
    std::array<std::byte, link::max_description> invitation_{};
};

} // namespace weft::shm
