// SPDX-License-Identifier: BSD-3-Clause
// A single-producer byte ring with the ready flag inside each record, so that a small message
// moves one cache line and nothing else. A record's header is its lap's stamp and its length.
#pragma once

#include "runtime/assert.hpp"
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
    explicit Ring(MutableBytes outbox)
        : outbox_(reinterpret_cast<Outbox *>(outbox.data())), base_(outbox.data() + ring_offset),
          size_(outbox.size() - outbox_size(0)), record_(base_), end_(base_ + size_)
    {
    }

    Outbox &outbox() const { return *outbox_; }
    Control &control() const { return outbox_->control; }
    bool is_damaged() const { return damaged_; }
    std::uint64_t position() const { return position_; }
    /// Where the next record starts.
    const std::byte *record() const { return record_; }

protected:
    static constexpr std::uint32_t one_lap = 1 << 16;

    static std::atomic_ref<std::uint32_t> header_of(std::byte *record)
    {
        return std::atomic_ref(*reinterpret_cast<std::uint32_t *>(record));
    }
    bool is_of_this_lap(std::uint32_t header) const { return (header ^ stamp_) < one_lap; }

    static std::size_t record_size(std::size_t length)
    {
        return round_up(record_header + length, cache_line);
    }

    /// Moves on to that record, or to the next lap if it lies past the end.
    void advance_to(std::byte *next)
    {
        WEFT_ASSERT(record_ == base_ + position_ % size_);
        if (next < end_) [[likely]] {
            position_ += static_cast<std::size_t>(next - record_);
            record_ = next;
            return;
        }
        position_ += static_cast<std::size_t>(end_ - record_);
        stamp_ += one_lap;
        record_ = base_;
    }

    Outbox *outbox_ = nullptr;
    std::byte *base_ = nullptr;
    std::size_t size_ = 0;
    std::byte *record_ = nullptr; ///< The one at `position_`.
    std::byte *end_ = nullptr;
    std::uint64_t position_ = 0;
    std::uint32_t stamp_ = one_lap; ///< Fresh memory is all zero.
    bool damaged_ = false;
};

class RingWriter : public Ring {
public:
    using Ring::Ring;

    /// Room for the next packet, by what we last saw of the reader. It may be empty.
    MutableBytes room() const
    {
        if (free() >= max_record || free() >= static_cast<std::size_t>(end_ - record_)) [[likely]]
            return {record_ + record_header, max_packet};
        return {record_ + record_header, free() == 0 ? 0 : free() - record_header};
    }

    /// What is ours after the next record's first line, within `length` of its start.
    MutableBytes lines_ahead(std::size_t length) const
    {
        const std::size_t before_end = static_cast<std::size_t>(end_ - record_) + max_record;
        const MutableBytes lines(record_, std::min({length, free(), before_end}));
        return lines.subspan(std::min(cache_line, lines.size()));
    }

    /// Looks how far the reader has come. That moves a cache line, so it is for when room is short.
    void refresh()
    {
        // Pairs with the release in RingReader::release().
        const std::uint64_t consumed = control().consumed.load(std::memory_order_acquire);
        if (consumed > position_ || ours_until(consumed) < ours_until_ ||
            consumed % cache_line != 0)
            damaged_ = true;
        else
            ours_until_ = ours_until(consumed);
    }

    /// Hands over the first `length` > 0 bytes of room(), and returns the next room().
    MutableBytes publish(std::size_t length)
    {
        WEFT_ASSERT(length != 0 && length <= max_packet);
        const std::atomic_ref<std::uint32_t> ready = header_of(record_);
        const std::uint32_t word = stamp_ | static_cast<std::uint32_t>(length);
        advance_to(record_ + record_size(length));
        const std::uint64_t position = position_;
        if (record_header + length > cache_line) [[unlikely]]
            stale_payload_until_ = position_ + size_;
        // The reader looks at the next header at once, and the last lap's payload may lie there.
        // Reading it is cheaper than taking the line away from the reader to clear it.
        if (position_ < stale_payload_until_ &&
            is_of_this_lap(header_of(record_).load(std::memory_order_relaxed))) [[unlikely]]
            header_of(record_).store(~stamp_, std::memory_order_relaxed);
        // After an atomic store, the inputs of room() would be loaded again.
        const MutableBytes next = room();
        std::atomic<std::uint64_t> &produced = control().produced;
        // Pairs with the acquire in RingReader::read().
        ready.store(word, std::memory_order_release);
        // Pairs with the acquire in RingReader::check_consistency().
        produced.store(position, std::memory_order_release);
        return next;
    }

    /// If the reader has given back all that was written: the memory before and after the next
    /// header, which neither side needs. Zeroes there are as good as an earlier lap's bytes.
    std::optional<std::array<MutableBytes, 2>> unneeded()
    {
        refresh();
        if (ours_until_ != ours_until(position_))
            return std::nullopt;
        stale_payload_until_ = position_ + size_;
        return std::array{MutableBytes(base_, record_),
                          MutableBytes(record_ + record_header, end_ + max_record)};
    }

private:
    /// The line after a record must be ours too: publish() may have to write there.
    std::uint64_t ours_until(std::uint64_t consumed) const { return consumed + size_ - cache_line; }
    std::size_t free() const { return ours_until_ - position_; }

    std::uint64_t ours_until_ = ours_until(0);
    std::uint64_t stale_payload_until_ = 0; ///< Beyond it, each line starts with our header.
};

class RingReader : public Ring {
public:
    using Ring::Ring;

    bool has_packet() const
    {
        return !damaged_ && is_of_this_lap(header_of(record_).load(std::memory_order_relaxed));
    }

    /// Passes `take` the packets that have come, until it returns false, the lap ends or a release
    /// is due. They stay in place until release().
    [[gnu::always_inline]] void read(auto &&take)
    {
        const std::uint32_t stamp = stamp_;
        std::byte *record = record_;
        const std::byte *stop =
            record + std::min(end_ - record, static_cast<std::ptrdiff_t>(due_at_ - position_));
        for (bool goes_on = true; goes_on;) {
            // Pairs with the release in RingWriter::publish().
            const std::uint32_t length = header_of(record).load(std::memory_order_acquire) ^ stamp;
            if (length - 1 >= max_packet) {
                if (length < one_lap) [[unlikely]]
                    damaged_ = true;
                break;
            }
            goes_on = take(Bytes(record + record_header, length));
            // Stepping by a constant lets the processor run ahead, and fetch several records at
            // once.
            if (length <= cache_line - record_header) [[likely]] {
                record += cache_line;
            } else {
                record += record_size(length);
                asm("" : "+r"(record)); // Or the compiler would merge the two.
            }
            goes_on = goes_on && record < stop;
        }
        advance_to(record);
    }

    /// Whether enough has been read that the writer should be given it back before more is.
    bool should_release() const { return position_ >= due_at_; }

    /// What has been read since the last release().
    std::array<MutableBytes, 2> unreleased() const
    {
        const std::size_t length = std::min<std::size_t>(position_ + size_ / 4 - due_at_, size_);
        const std::size_t of_this_lap = std::min(length, static_cast<std::size_t>(record_ - base_));
        return {MutableBytes(end_ - (length - of_this_lap), end_),
                MutableBytes(record_ - of_this_lap, record_)};
    }

    /// Gives back all packets so far. That moves a cache line.
    void release()
    {
        due_at_ = position_ + size_ / 4;
        // Pairs with the acquire in RingWriter::refresh().
        control().consumed.store(position_, std::memory_order_release);
    }

    /// A header that was overwritten looks like one that is still to come, unless we ask.
    void check_consistency()
    {
        // Pairs with the release in RingWriter::publish().
        if (control().produced.load(std::memory_order_acquire) > position_ && !has_packet())
            damaged_ = true;
    }

private:
    std::uint64_t due_at_ = size_ / 4;
};

} // namespace weft::shm
