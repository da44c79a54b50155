// SPDX-License-Identifier: BSD-3-Clause
// Moves the cache lines of a channel's rings early to where they are likely to be needed next, so
// that they travel side by side instead of in turn. It changes only speed.
#pragma once

#include "runtime/cache_hints.hpp"
#include "shm/ring.hpp"

namespace weft::shm {

class RingPrefetcher {
public:
    /// `record` has just been published, with a packet of that length.
    void on_sent(const RingWriter &writer, const std::byte *record, std::size_t length)
    {
        const std::size_t sent = round_up(record_header + length, cache_line);
        if (!std::exchange(sent_last_, true)) {
            turn_start_ = record;
            turn_length_ = sent;
            has_idled_ = false;
            return;
        }
        turn_length_ += sent;
        // In a stream the reader still caches the last lap's lines, and stores would wait for each.
        if (sent <= distances_.longest_in_stream)
            prefetch_to_write({writer.record() + distances_.lead, sent});
    }

    /// Two sides that take turns tend to answer at once, and to repeat their lengths. Taking the
    /// answer's lines from the peer then overlaps with matching.
    void on_received(const RingWriter &writer, Bytes packet)
    {
        if (!std::exchange(sent_last_, false))
            return;
        ++turns_since_release_;
        if (turn_length_ <= distances_.longest_answer)
            prefetch_to_write({writer.record(), turn_length_});
        for (std::size_t at = cache_line - record_header; at < packet.size(); at += cache_line)
            __builtin_prefetch(&packet[at]);
    }

    /// Slow moves are left to the first poll of a turn that finds nothing. The peer gets our lines
    /// sooner from the shared cache than from this core's, and the next turn's can be ours by then.
    void on_idle(const RingWriter &writer, bool is_writing)
    {
        if (std::exchange(has_idled_, true) || turn_length_ <= cache_line) [[likely]]
            return;
        if (turn_length_ <= distances_.longest_demoted)
            demote({turn_start_, turn_length_});
        if (!is_writing)
            claim_cache_lines(writer.lines_ahead(
                std::min<std::size_t>(turn_length_, distances_.max_claimed_bytes)));
    }

    /// The writer of a stream is never idle, so its reader claims the lines for it.
    void before_release(const RingReader &reader)
    {
        const auto [older, newer] = reader.unreleased();
        const std::size_t turns = std::exchange(turns_since_release_, 0);
        if (distances_.max_claimed_bytes != 0 &&
            older.size() + newer.size() > turns * distances_.max_claimed_bytes) {
            claim_cache_lines(older);
            claim_cache_lines(newer);
        }
    }

private:
    /// In bytes.
    struct Distances {
        std::uint16_t lead;
        std::uint16_t longest_in_stream;
        std::uint16_t longest_answer;
        std::uint16_t longest_demoted;
        std::uint16_t max_claimed_bytes;
    };
    static constexpr Distances on_xeon = {6 * cache_line, max_record, 2 * max_record, max_record,
                                          0};
    static constexpr Distances on_zen4 = {0, 0, cache_line, 0, 3 * max_record};
    /// As measured on another EPYC. Beyond 2112 bytes memcpy overwrites lines without fetching
    /// them. The peer takes an answer's first line back, which spoils one that takes long to write.
    static constexpr Distances elsewhere = {16 * cache_line, 2112, 9 * cache_line, 0, 0};

    Distances distances_ = can_demote() ? on_xeon : needs_store_prefetch() ? on_zen4 : elsewhere;
    bool sent_last_ = false;
    bool has_idled_ = true;
    std::size_t turns_since_release_ = 0;
    // The records that we last sent with none received between them.
    const std::byte *turn_start_ = nullptr;
    std::size_t turn_length_ = 0;
};

} // namespace weft::shm
