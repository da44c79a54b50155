// SPDX-License-Identifier: BSD-3-Clause
// Moves the cache lines of a channel's rings early to where they are likely to be needed next, so
// that they travel side by side instead of in turn. It changes only speed.
//
// A "turn" is what one side sends with nothing received in between. Two sides that take turns tend
// to answer at once, and to repeat their lengths.
#pragma once

#include "runtime/cache_hints.hpp"
#include "shm/ring.hpp"

namespace weft::shm {

/// In bytes. What is 0 is not done.
struct PrefetchTuning {
    std::size_t lead = 0; ///< How far a stream prefetches ahead.
    std::size_t longest_in_stream = 0;
    std::size_t longest_answer = 0;
    std::size_t longest_demoted = 0;
    std::size_t most_claimed_ahead = 0;
    std::size_t turn_for_reader = 0;   ///< The reader claims the lines of longer turns,
    std::size_t record_for_reader = 0; ///< if their records are this long.
};

class RingPrefetcher {
public:
    /// `record` has just been published, with a packet of that length.
    void on_sent(const RingWriter &writer, const std::byte *record, std::size_t length) const
    {
        // In a stream the reader still caches the last lap's lines, and stores would wait for each.
        if (record != turn_record_ && length <= tuning_.longest_in_stream) [[likely]]
            prefetch_to_write({writer.record() + tuning_.lead, record_header + length});
    }

    /// How many packets a poll should take. A look at a line that the peer is about to write takes
    /// the line from it, and both then wait. So it is few, and one if answers have come singly.
    std::ptrdiff_t burst_size(const RingWriter &writer) const
    {
        return single_answers_ != 0 && turn_length(writer) != 0 ? 1 : 8;
    }
    /// For each tick, so that a worker that polls rarely does not fall behind.
    void forget_answers() { single_answers_ = 0; }

    /// For a poll that has found packets, whose records have that `length`. Taking our next lines
    /// from the peer overlaps with matching.
    void on_received(const RingWriter &writer, Bytes first, bool is_alone, std::size_t length)
    {
        last_record_ = record_header + first.size();
        const std::size_t sent = turn_length(writer);
        if (sent == 0) {
            answer_length_ += length;
            single_answers_ = 0;
            return;
        }
        if (sent <= tuning_.longest_answer)
            prefetch_to_write({writer.record(), sent});
        for (std::size_t at = cache_line - record_header; at < first.size(); at += cache_line)
            __builtin_prefetch(&first[at]);

        constexpr unsigned turns_between_looks = 15;
        if (single_answers_ != 0)
            --single_answers_;
        else if (is_alone)
            single_answers_ = turns_between_looks;
        answer_length_ = length;
        ++turns_since_release_;
        turn_start_ = writer.position();
        turn_record_ = writer.record();
        has_idled_ = false;
    }

    /// For each poll that finds the ring empty. True if on_first_idle() is due.
    bool on_idle(const RingWriter &writer, const RingReader &reader) const
    {
        __builtin_prefetch(reader.record() + (answer_length_ == 2 * cache_line ? cache_line : 0));
        return !has_idled_ && turn_length(writer) > cache_line;
    }

    /// Slow moves are left to the first poll of a turn that finds nothing. The peer gets our lines
    /// sooner from the shared cache than from this core's, and the next turn's can be ours by then.
    void on_first_idle(const RingWriter &writer, bool is_writing)
    {
        has_idled_ = true;
        const std::size_t sent = turn_length(writer);
        if (sent <= tuning_.longest_demoted)
            demote({turn_record_, sent});
        if (!is_writing)
            claim_cache_lines(writer.lines_ahead(std::min(sent, tuning_.most_claimed_ahead)));
    }

    /// A writer gets a line sooner from a core that has written it than from one that has read it.
    /// So the reader claims the lines of long turns, unless a packet is only one line.
    void before_release(const RingReader &reader)
    {
        const auto [older, newer] = reader.unreleased();
        const std::size_t turns = std::exchange(turns_since_release_, 0);
        if (tuning_.turn_for_reader != 0 && last_record_ >= tuning_.record_for_reader &&
            older.size() + newer.size() > turns * tuning_.turn_for_reader) {
            claim_cache_lines(older);
            claim_cache_lines(newer);
        }
    }

private:
    std::size_t turn_length(const RingWriter &writer) const
    {
        return writer.position() - turn_start_;
    }

    static constexpr PrefetchTuning on_xeon = {.lead = 6 * cache_line,
                                               .longest_in_stream = max_record,
                                               .longest_answer = 2 * max_record,
                                               .longest_demoted = max_record};
    static constexpr PrefetchTuning on_zen4 = {.longest_answer = cache_line,
                                               .most_claimed_ahead = 3 * max_record,
                                               .turn_for_reader = 3 * max_record};
    /// As measured on Zen 5. The peer takes an answer's first line back, which spoils one that
    /// takes long to write.
    static constexpr PrefetchTuning elsewhere = {.lead = 4 * cache_line,
                                                 .longest_in_stream = max_record,
                                                 .longest_answer = 9 * cache_line,
                                                 .turn_for_reader = 1024,
                                                 .record_for_reader = cache_line + 1};

    // Our turn starts at this position, and this record.
    std::uint64_t turn_start_ = 0;
    const std::byte *turn_record_ = nullptr;
    bool has_idled_ = true;
    unsigned single_answers_ = 0;   ///< How many more answers are expected to be one packet.
    std::size_t answer_length_ = 0; ///< Of the peer's last turn.
    std::size_t last_record_ = 0;
    std::size_t turns_since_release_ = 0;
    PrefetchTuning tuning_ = can_demote() ? on_xeon : needs_store_prefetch() ? on_zen4 : elsewhere;
};

} // namespace weft::shm
