// SPDX-License-Identifier: BSD-3-Clause
// Checks that cost a release nothing. WEFT_CHECKED turns them on: in the tests' own code, in the
// quick tree, and under sanitizers.
#pragma once

#include <cstddef>
#include <cstdio>
#include <cstdlib>

#ifdef WEFT_CHECKED

/// States an invariant of Weft's own. What a user or a peer can break needs an error instead.
#define WEFT_ASSERT(condition)                                                                     \
    ((condition) ? void() : weft::assertion_failed(#condition, __FILE__, __LINE__))

// They are weak because a test is compiled once, and linked both with and without AddressSanitizer.
extern "C" {
// NOLINTBEGIN(bugprone-reserved-identifier)
[[gnu::weak]] void __asan_poison_memory_region(const volatile void *start, std::size_t length);
[[gnu::weak]] void __asan_unpoison_memory_region(const volatile void *start, std::size_t length);
// NOLINTEND(bugprone-reserved-identifier)
}

#else
#define WEFT_ASSERT(condition) void(sizeof(bool(condition)))
#endif

/// An assertion that the optimiser may rely on.
#define WEFT_ASSUME(condition)                                                                     \
    (WEFT_ASSERT(condition), (condition) ? void() : __builtin_unreachable())

namespace weft {

[[noreturn, gnu::cold]] inline void assertion_failed(const char *condition, const char *file,
                                                     int line)
{
    std::fprintf(stderr, "%s:%d: the invariant `%s` does not hold\n", file, line, condition);
    std::abort();
}

/// Tells AddressSanitizer whether memory of a pool may be used.
inline void set_poisoned([[maybe_unused]] const void *start, [[maybe_unused]] std::size_t length,
                         [[maybe_unused]] bool is_poisoned)
{
#ifdef WEFT_CHECKED
    if (__asan_poison_memory_region)
        (is_poisoned ? __asan_poison_memory_region : __asan_unpoison_memory_region)(start, length);
#endif
}

} // namespace weft
