// SPDX-License-Identifier: BSD-3-Clause
// Moves whole lines between the processor's caches. Only claim_cache_lines() can fault, or changes
// memory.
#pragma once

#include "runtime/mapping.hpp"

#ifdef __x86_64__
#include <cpuid.h>
#endif

#include <atomic>

namespace weft {

/// At least the first line.
inline void prefetch_to_write(Bytes lines)
{
    std::size_t at = 0;
    do {
#ifdef __x86_64__
        // The builtin gives a plain prefetch at DPDK's baseline -march.
        asm volatile("prefetchw (%0)" : : "r"(lines.data() + at));
#else
        __builtin_prefetch(lines.data() + at, 1);
#endif
    } while ((at += cache_line) < lines.size());
}

/// Takes the lines from other cores, by spoiling the last byte of each.
inline void claim_cache_lines(MutableBytes lines)
{
    for (std::size_t end = cache_line; end <= lines.size(); end += cache_line)
        std::atomic_ref(lines[end - 1]).store({}, std::memory_order_relaxed);
}

#ifdef __x86_64__

/// Zen 4 takes five times as long to write a line again that another core has only read, as one
/// that the other has written. No prefetch helps there, but claim_cache_lines() does. Zen 3 is of
/// its family, and has not been measured.
inline bool needs_store_prefetch() { return __builtin_cpu_is("amdfam19h"); }

/// Xeons can, from Sapphire Rapids on.
inline bool can_demote()
{
    static const bool can = [] {
        unsigned unused = 0;
        unsigned features = 0;
        return __get_cpuid_count(7, 0, &unused, &unused, &features, &unused) != 0 &&
               (features & bit_CLDEMOTE) != 0;
    }();
    return can;
}

/// Moves them from this core's caches to the shared one, the last first.
inline void demote(Bytes lines)
{
    for (std::size_t end = round_up(lines.size(), cache_line); end != 0; end -= cache_line)
        asm volatile("cldemote (%0)" : : "r"(lines.data() + end - cache_line));
}

#else

inline bool needs_store_prefetch() { return false; }
inline bool can_demote() { return false; }
inline void demote(Bytes) {}

#endif

} // namespace weft
