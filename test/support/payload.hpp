// SPDX-License-Identifier: BSD-3-Clause
// Bytes that show where they came from, and buffers that show what was written past their end.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <type_traits>
#include <vector>

namespace weft::test {

/// Calls `visit(part, word)` for each 8 bytes, or fewer at the end, with what belongs there.
bool for_each_word(auto bytes, std::uint64_t id, auto &&visit)
{
    std::uint64_t word = (id + 1) * 0x9e3779b97f4a7c15;
    std::size_t at = 0;
    for (; bytes.size() - at >= sizeof word; at += sizeof word, word += 0x0123456789abcdef)
        if (!visit(bytes.data() + at, std::integral_constant<std::size_t, sizeof word>(), word))
            return false;
    return at == bytes.size() || visit(bytes.data() + at, bytes.size() - at, word);
}

inline void fill(std::span<std::byte> bytes, std::uint64_t id)
{
    for_each_word(bytes, id, [](std::byte *at, auto length, std::uint64_t word) {
        return std::memcpy(at, &word, length) != nullptr;
    });
}

/// Whether these are the first bytes of the payload with this id.
inline bool holds(std::span<const std::byte> bytes, std::uint64_t id)
{
    return for_each_word(bytes, id, [](const std::byte *at, auto length, std::uint64_t word) {
        std::uint64_t found = word;
        std::memcpy(&found, at, length);
        return found == word;
    });
}

inline std::vector<std::byte> payload(std::size_t length, std::uint64_t id)
{
    std::vector<std::byte> bytes(length);
    fill(bytes, id);
    return bytes;
}

/// A receive buffer with a guard zone behind it.
class Inbox {
public:
    explicit Inbox(std::size_t length) : bytes_(length + guard, blank) {}

    std::span<std::byte> room() { return std::span(bytes_).first(bytes_.size() - guard); }

    bool is_blank_from(std::size_t offset) const
    {
        return std::ranges::all_of(std::span(bytes_).subspan(offset),
                                   [](std::byte at) { return at == blank; });
    }

    /// Whether it starts with `length` bytes of that payload, and nothing else was written.
    bool has(std::size_t length, std::uint64_t id) const
    {
        return holds(std::span(bytes_).first(length), id) && is_blank_from(length);
    }

private:
    static constexpr std::size_t guard = 64;
    static constexpr std::byte blank{0xa5};
    std::vector<std::byte> bytes_;
};

} // namespace weft::test
