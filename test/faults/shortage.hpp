// SPDX-License-Identifier: BSD-3-Clause
// Refuses the library what it asks of the host, from outside: by the C library's own names.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

namespace weft::faults {

enum class Resource : std::uint8_t {
    object,       ///< operator new.
    c_heap,       ///< malloc and its kin, as the C library, OpenSSL and DPDK call them.
    mapping,      ///< mmap, ftruncate, EAL's heap, and the kernel's own memory.
    descriptor,   ///< Each call that makes or passes one.
    table,        ///< A real limit on descriptors, with room for `nth` more.
    registration, ///< Memory that a card locks.
    mbuf,         ///< The ports' pools are emptied before the `nth` call.
};

struct Shortage {
    Resource resource;
    std::size_t nth; ///< From 0.
    bool lasts;      ///< All later ones fail too, until relieve().
};

void impose(const Shortage &shortage);
/// Ends the shortage if it has struck.
void relieve();
/// Ends it in any case.
void lift();
bool has_struck();

/// As `nth`: nothing fails, and places() tells what could have.
inline constexpr std::size_t never = SIZE_MAX;
/// For each acquisition, a hash of the calls that led to it.
std::vector<std::size_t> places();

/// Only what this thread asks for within the library counts, and can fail.
class Within {
public:
    explicit Within(bool is_library);
    Within(const Within &) = delete;
    Within &operator=(const Within &) = delete;
    ~Within();

private:
    bool before_;
};

/// What the process holds.
struct Holdings {
    static Holdings now();
    /// Empty unless it holds more of something than `before`.
    std::string growth_since(const Holdings &before) const;

    std::int64_t heap_blocks;
    std::int64_t mapped_bytes;
    std::int64_t descriptors;
    std::int64_t eal_blocks;
    std::int64_t mbufs;
    std::int64_t locked_bytes;
};

} // namespace weft::faults
