// SPDX-License-Identifier: BSD-3-Clause
// A single-producer byte ring with the ready flag inside each record, so that a small message
// moves one cache line and nothing else. A record's header is its lap's stamp and its length.
#pragma once

#include "runtime/mapping.hpp"
#include "shm/layout.hpp"

#include <bit>
#include <optional>

namespace weft::shm {

/// Positions count bytes from the start of the first lap, and never wrap.
class Ring {
public:
    /// The ring's size, if the memory has the shape of an outbox.
    static std::optional<std::size_t> size_in(Bytes outbox)
    {
        const std::size_t size = outbox.size() - outbox_size(0);
        const bool valid = size >= min_ring && size <= max_ring && std::has_single_bit(size);
        return valid ? std::optional(size) : std::nullopt;
    }

    Ring() = default;
    explicit Ring(Room outbox)
        : control_(reinterpret_cast<Control *>(outbox.data())), base_(outbox.data() + ring_offset),
          size_(outbox.size() - outbox_size(0))
    {
    }

    Control &control() const { return *control_; }
    bool is_damaged() const { return damaged_; }

protected:
    std::size_t offset() const { return position_ & (size_ - 1); }
    std::byte *packet() const { return base_ + offset() + record_header; }
    std::atomic_ref<std::uint32_t> header() const
    {
        return std::atomic_ref(*reinterpret_cast<std::uint32_t *>(base_ + offset()));
    }

    /// Steps over a record, and on to the next lap if it reached the end.
    void advance(std::size_t length)
    {
        const std::size_t record = round_up(record_header + length, cache_line);
        if (const std::size_t left = size_ - offset(); record < left) [[likely]] {
            position_ += record;
        } else {
            position_ += left;
            ++stamp_;
        }
    }

    Control *control_ = nullptr;
    std::byte *base_ = nullptr;
    std::size_t size_ = 0;
    std::uint64_t position_ = 0;
    std::uint16_t stamp_ = 1; ///< Fresh memory is all zero.
    bool damaged_ = false;
};

class RingWriter : public Ring {
public:
    using Ring::Ring;

    /// Room for the next packet, by what we last saw of the reader. It may be empty.
    Room room() const
    {
        // The line after the record must be ours too: publish() may have to write there.
        const std::size_t free = consumed_ + size_ - position_ - cache_line;
        const std::size_t record =
            free >= size_ - offset() ? max_record : std::min(free, max_record);
        return {packet(), record == 0 ? 0 : record - record_header};
    }

    /// Looks how far the reader has come. That moves a cache line, so it is for when room is short.
    void refresh()
    {
        // Pairs with the release in RingReader::release().
        const std::uint64_t consumed = control_->consumed.load(std::memory_order_acquire);
        if (consumed < consumed_ || consumed > position_ || consumed % cache_line != 0)
            damaged_ = true;
        else
            consumed_ = consumed;
    }

    /// Hands over the first `length` > 0 bytes of room().
    void publish(std::size_t length)
    {
        const std::atomic_ref<std::uint32_t> ready = header();
        const std::uint32_t word = std::uint32_t{stamp_} << 16 | static_cast<std::uint32_t>(length);
        advance(length);
        // The reader looks at the next header at once, and an earlier lap's payload lies there.
        // Reading it is cheaper than taking the line away from the reader to clear it.
        if (header().load(std::memory_order_relaxed) >> 16 == stamp_) [[unlikely]]
            header().store(~(std::uint32_t{stamp_} << 16), std::memory_order_relaxed);
        // Pairs with the acquire in RingReader::next().
        ready.store(word, std::memory_order_release);
        // Pairs with the acquire in RingReader::audit().
        control_->produced.store(position_, std::memory_order_release);
        claim_lines_ahead(length);
    }

private:
    /// The reader still caches the lines of the last lap, and stores would wait for each in turn.
    /// The next header's line is left alone, since the reader is about to spin on it.
    void claim_lines_ahead(std::size_t length) const
    {
        constexpr std::size_t lead = 8 * cache_line;
        if (length <= cache_line)
            prefetch_to_write(base_ + ((position_ + lead) & (size_ - 1)));
        else
            for (std::size_t at = cache_line; at < length + cache_line && at < max_record;
                 at += cache_line)
                prefetch_to_write(base_ + offset() + at);
    }

    static void prefetch_to_write(const std::byte *at)
    {
#ifdef __x86_64__
        // The builtin gives a plain prefetch at DPDK's baseline -march.
        asm volatile("prefetchw (%0)" : : "r"(at));
#else
        __builtin_prefetch(at, 1);
#endif
    }

    std::uint64_t consumed_ = 0;
};

class RingReader : public Ring {
public:
    using Ring::Ring;

    bool has_packet() const
    {
        return !damaged_ && header().load(std::memory_order_relaxed) >> 16 == stamp_;
    }

    /// The next packet, or nothing. It stays in place until release().
    Bytes next()
    {
        // Pairs with the release in RingWriter::publish().
        const std::uint32_t word = header().load(std::memory_order_acquire);
        if (word >> 16 != stamp_)
            return {};
        const std::size_t length = word & 0xffff;
        if (length - 1 >= max_packet) [[unlikely]] {
            damaged_ = true;
            return {};
        }
        const Bytes found(packet(), length);
        // All its lines then travel at once, while the first frame is being matched.
        for (std::size_t at = cache_line - record_header; at < length; at += cache_line)
            __builtin_prefetch(&found[at]);
        advance(length);
        return found;
    }

    /// Whether enough has been read that the writer should be given it back before more is.
    bool is_due() const { return position_ - released_ >= size_ / 4; }

    /// Gives back all packets so far, if that is worth a cache line. Says whether it was.
    bool release()
    {
        if (!is_due()) [[likely]]
            return false;
        released_ = position_;
        // Pairs with the acquire in RingWriter::refresh().
        control_->consumed.store(position_, std::memory_order_release);
        return true;
    }

    /// A header that was overwritten looks like one that is still to come, unless we ask.
    void audit()
    {
        // Pairs with the release in RingWriter::publish().
        if (control_->produced.load(std::memory_order_acquire) > position_ && !has_packet())
            damaged_ = true;
    }

    std::uint64_t position() const { return position_; }

private:
    std::uint64_t released_ = 0;
};

} // namespace weft::shm
