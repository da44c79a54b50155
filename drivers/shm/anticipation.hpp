// SPDX-License-Identifier: BSD-3-Clause
// Asks early for the cache lines of a channel's rings that are likely to be needed next, so that
// they travel side by side instead of in turn. It changes only speed.
#pragma once

#include "shm/ring.hpp"

namespace weft::shm {

class Anticipation {
public:
    /// In a stream the reader still caches the last lap's lines, and stores would wait for each.
    void on_sent(const RingWriter &writer, std::size_t length)
    {
        constexpr std::size_t lead = 16 * cache_line;
        // Beyond this memcpy uses `rep movsb`, which overwrites whole lines without fetching them.
        constexpr std::size_t longest_by_stores = 2112;
        sent_ = record_header + length;
        if (std::exchange(sent_last_, true) && sent_ <= longest_by_stores)
            prefetch_to_write(writer.record() + lead, sent_);
    }

    /// Two sides that take turns tend to answer at once, and to repeat their lengths. Taking the
    /// answer's lines from the peer then overlaps with matching. The peer is polling the first one
    /// and takes it back, so this is no use for an answer that takes long to write.
    void on_received(const RingWriter &writer, Bytes packet)
    {
        constexpr std::size_t longest_quick_answer = 9 * cache_line;
        if (!std::exchange(sent_last_, false))
            return;
        if (sent_ <= longest_quick_answer)
            prefetch_to_write(writer.record(), sent_);
        for (std::size_t at = cache_line - record_header; at < packet.size(); at += cache_line)
            __builtin_prefetch(&packet[at]);
    }

private:
    static void prefetch_to_write(const std::byte *start, std::size_t length)
    {
        for (std::size_t at = 0; at == 0 || at < length; at += cache_line) {
#ifdef __x86_64__
            // The builtin gives a plain prefetch at DPDK's baseline -march.
            asm volatile("prefetchw (%0)" : : "r"(start + at));
#else
            __builtin_prefetch(start + at, 1);
#endif
        }
    }

    bool sent_last_ = false;
    std::size_t sent_ = 0; ///< The length of that record.
};

} // namespace weft::shm
