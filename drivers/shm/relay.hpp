// SPDX-License-Identifier: BSD-3-Clause
// A queue of large, aligned pieces in the sender's outbox. Two copies through it, one on each core,
// often take less time than one by the kernel, which has to pin every page.
#pragma once

#include "runtime/cache_hints.hpp"
#include "runtime/segments.hpp"
#include "shm/layout.hpp"

#include <optional>

namespace weft::shm {

/// The read that a piece is for.
struct ReadId {
    std::uint32_t slot;
    std::uint32_t generation;

    bool operator==(const ReadId &) const = default;
};

class RelayWriter {
public:
    explicit RelayWriter(Outbox &outbox) : relay_(outbox.control.relay), pieces_(outbox.pieces) {}

    /// Null if all are in use. A reader that lies about that harms only its own messages.
    Piece *next()
    {
        // Pairs with the release in RelayReader::pop().
        if (filled_ - emptied_ >= relay_pieces)
            emptied_ = relay_.emptied.load(std::memory_order_acquire);
        return filled_ - emptied_ < relay_pieces ? &pieces_[filled_ % relay_pieces] : nullptr;
    }

    std::uint64_t filled() const { return filled_; }

    void push(ReadId read)
    {
        PieceLabel &label = relay_.labels[filled_ % relay_pieces];
        label.slot.store(read.slot, std::memory_order_relaxed);
        label.generation.store(read.generation, std::memory_order_relaxed);
        // Pairs with the acquire in RelayReader::front().
        label.serial.store(++filled_, std::memory_order_release);
    }

private:
    RelayControl &relay_;
    std::span<Piece, relay_pieces> pieces_;
    std::uint64_t filled_ = 0;
    std::uint64_t emptied_ = 0;
};

class RelayReader {
public:
    explicit RelayReader(Outbox &inbox) : relay_(inbox.control.relay), pieces_(inbox.pieces) {}

    /// Whose the oldest piece is, if there is one.
    std::optional<ReadId> front() const
    {
        const PieceLabel &label = relay_.labels[emptied_ % relay_pieces];
        // Pairs with the release in RelayWriter::push().
        if (label.serial.load(std::memory_order_acquire) != emptied_ + 1)
            return std::nullopt;
        return ReadId{label.slot.load(std::memory_order_relaxed),
                      label.generation.load(std::memory_order_relaxed)};
    }

    std::uint64_t emptied() const { return emptied_; }

    /// Calls `use` with the start of the oldest piece, which is spoilt afterwards.
    void read(std::size_t length, auto &&use)
    {
        const MutableBytes piece = MutableBytes(pieces_[emptied_ % relay_pieces]).first(length);
        use(Bytes(piece));
        if (needs_store_prefetch())
            claim_cache_lines(piece);
    }

    /// Pairs with the acquire in RelayWriter::next().
    void pop() { relay_.emptied.store(++emptied_, std::memory_order_release); }

private:
    RelayControl &relay_;
    std::span<Piece, relay_pieces> pieces_;
    std::uint64_t emptied_ = 0;
};

} // namespace weft::shm
