// SPDX-License-Identifier: BSD-3-Clause
// Moves the cache lines of a channel's rings early to where they are likely to be needed next, so
// that they travel side by side instead of in turn. It changes only speed.
#pragma once

#include "runtime/cache_hints.hpp"
#include "shm/ring.hpp"

namespace weft::shm {

class Anticipation {
public:
    /// `record` has just been published, with a packet of that length.
    void on_sent(const RingWriter &writer, const std::byte *record, std::size_t length)
    {
        const std::size_t sent = round_up(record_header + length, cache_line);
        if (!std::exchange(sent_last_, true)) {
            turn_start_ = record;
            turn_length_ = sent;
            is_demoted_ = false;
            return;
        }
        turn_length_ += sent;
        // In a stream the reader still caches the last lap's lines, and stores would wait for each.
        if (sent <= habits_.longest_in_stream)
            prefetch_to_write({writer.record() + habits_.lead, sent});
    }

    /// Two sides that take turns tend to answer at once, and to repeat their lengths. Taking the
    /// answer's lines from the peer then overlaps with matching.
    void on_received(const RingWriter &writer, Bytes packet)
    {
        if (!std::exchange(sent_last_, false))
            return;
        if (turn_length_ <= habits_.longest_answer)
            prefetch_to_write({writer.record(), turn_length_});
        for (std::size_t at = cache_line - record_header; at < packet.size(); at += cache_line)
            __builtin_prefetch(&packet[at]);
    }

    /// The peer gets a line sooner from the shared cache than from this core's. Putting it there
    /// is slow, and so is left to a poll that has found nothing.
    void on_idle()
    {
        if (!std::exchange(is_demoted_, true) && turn_length_ > cache_line &&
            turn_length_ <= habits_.longest_demoted) [[unlikely]]
            demote({turn_start_, turn_length_});
    }

private:
    /// In bytes.
    struct Habits {
        std::uint16_t lead;
        std::uint16_t longest_in_stream;
        std::uint16_t longest_answer;
        std::uint16_t longest_demoted;
    };
    static constexpr Habits on_xeon = {6 * cache_line, max_record, 2 * max_record, max_record};
    /// As measured on EPYC. Beyond 2112 bytes memcpy overwrites lines without fetching them. The
    /// peer takes an answer's first line back, which spoils one that takes long to write.
    static constexpr Habits elsewhere = {16 * cache_line, 2112, 9 * cache_line, 0};

    Habits habits_ = can_demote() ? on_xeon : elsewhere;
    bool sent_last_ = false;
    bool is_demoted_ = true;
    // The records that we last sent with none received between them.
    const std::byte *turn_start_ = nullptr;
    std::size_t turn_length_ = 0;
};

} // namespace weft::shm
