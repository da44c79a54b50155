// SPDX-License-Identifier: BSD-3-Clause
// A large message, copied by both sides at once. It is cut into units. The receiver claims them
// from the front and the sender from the back, in one shared word, until the two meet; so a busy
// sender loses nothing, and from one message to the next each core keeps the same half in cache.
//
// Where both would need the kernel, the receiver may have the sender relay instead. That claims
// nothing at first: the receiver claims only while no pieces come, and the sender only once none
// are taken.
//
// A consumer has no buffer to copy to. It is shown the sender's own, if that lies in the pool, and
// otherwise the relay's pieces. While either side is away, the receiver also reads from the front.
// A producer has no buffer to copy from, so its bytes can only be relayed.
#pragma once

#include "link/channel.hpp"
#include "runtime/clock.hpp"
#include "runtime/shared_pool.hpp"
#include "shm/copy_method.hpp"
#include "shm/layout.hpp"
#include "shm/peer_memory.hpp"
#include "shm/relay.hpp"

#include <array>

namespace weft::shm {

class Copier;

/// Tells when the relay has stood still for too long.
class StallTimer {
public:
    /// `pieces` is a count of those that have passed.
    bool has_stalled_for(Duration limit, std::uint64_t pieces)
    {
        const Instant now = std::chrono::steady_clock::now();
        if (std::exchange(pieces_, pieces) != pieces)
            since_ = now;
        return now - since_ >= limit;
    }

private:
    std::optional<std::uint64_t> pieces_;
    Instant since_;
};

/// One side's part in one message.
class Copy final : public link::Transfer {
public:
    State advance() override;
    void release() override;

private:
    friend class Copier;

    enum class Part { read, help, read_relayed, relay, consume_mapped, consume_relayed };

    /// A claim moves a cache line, and may cost a system call; but a poll should not take long.
    static constexpr std::size_t largest_claim = std::size_t{512} << 10;

    struct Claim {
        std::uint16_t first = 0;
        std::uint16_t count = 0;
    };

    State read_some();
    State sender_copy_step();
    State consume_mapped();
    bool is_revoked() const;
    Claim claim(std::size_t most_bytes);
    bool copy(const Claim &units);

    // In copy_relayed.cpp.
    State read_relayed();
    State consume_relayed();
    void consume_by_kernel(std::size_t most_bytes);
    State relay_some();
    std::size_t last_piece_start() const;
    bool take_pieces();
    Claims claims() const;

    bool in_use_ = false;
    bool failed_ = false;
    bool is_timed_ = false;
    Copier *copier_ = nullptr;
    Part part_ = Part::read;
    CopySlot *slot_ = nullptr;
    ReadId id_{};
    std::uint16_t units_ = 0;
    std::uint16_t claimed_ = 0; ///< By this side.
    std::size_t unit_size_ = 0;
    std::size_t share_ = 0; ///< The bytes to claim at a time.
    std::size_t piece_size_ = 0;
    std::size_t length_ = 0;
    std::size_t unrelayed_ = 0; ///< The bytes before this are yet to pass through the relay.
    std::size_t consumed_ = 0;  ///< Those before this, a consumer has had from the kernel.
    Instant begun_at_;
    Instant stepped_at_;
    unsigned polls_without_piece_ = 0; ///< Since a piece last came for this read.
    StallTimer stall_timer_;
    Segments local_;
    ByteConsumer *consumer_ = nullptr; ///< If not null, it stands in for `local_`.
    ByteProducer *producer_ = nullptr; ///< Likewise.
    RemoteBuffer remote_;
};

/// The copies of one connection.
class Copier {
public:
    /// Without a `method`, it takes the faster.
    Copier(Outbox &ours, Outbox &theirs, const SharedPool &own_pool, PeerPool &their_pool,
           std::optional<CopyMethod> method)
        : memory(their_pool), ours_(ours.control), theirs_(theirs.control), own_pool_(own_pool),
          method_(method), outgoing_(ours), incoming_(theirs)
    {
    }

    link::StartedCopy read(Bytes description, Segments target, std::size_t length);
    link::StartedCopy read_for(Bytes description, ByteConsumer &consumer, std::size_t length);
    /// A `producer` stands in for the source, which has `size` bytes.
    link::Transfer *assist(Bytes invitation, Segments source, std::size_t size,
                           ByteProducer *producer = nullptr);

    /// Whether the peer may yet read a piece that we have relayed, or we may relay another.
    bool needs_pieces() const;

    PeerMemory memory;
    std::atomic<bool> aborted = false;   ///< This side has ended the connection.
    std::atomic<bool> peer_left = false; ///< It copies no more: it has exited, or let go.
    std::atomic<bool> damaged = false;   ///< A slot held what neither side could have written.

private:
    friend class Copy;

    void prepare(Copy &copy, Copy::Part part, Segments local, const RemoteBuffer &remote,
                 std::size_t length);

    /// Opens the read's slot. `target` is empty if the sender may only relay.
    Bytes invite(Copy &copy, Segments target);

    Control &ours_;
    Control &theirs_;
    const SharedPool &own_pool_;
    std::optional<CopyMethod> method_;
    CopyMethodSelector selector_;
    RelayWriter outgoing_;
    RelayReader incoming_;
    std::uint32_t generation_ = 0;
    std::array<Copy, copy_slots> reads_;
    /// Twice as many: the next invitation for a slot can come before we have seen the last end.
    std::array<Copy, 2 * copy_slots> sender_copies_;
    std::array<std::byte, link::max_description> invitation_{};
};

} // namespace weft::shm
