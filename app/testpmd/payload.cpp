// SPDX-License-Identifier: BSD-3-Clause
#include "payload.hpp"

#include <endian.h>

#include <cstring>

namespace testpmd {
namespace {

constexpr std::size_t word_size = sizeof(std::uint64_t);

/// Depends on both arguments in every byte, so that stale and misplaced bytes show.
std::uint64_t pattern_word(std::uint64_t serial, std::size_t offset)
{
    constexpr std::uint64_t golden_ratio = 0x9e3779b97f4a7c15;
    const std::uint64_t mixed = ((serial + 1) * golden_ratio + offset) * golden_ratio;
    return htole64(mixed ^ (mixed >> 32));
}

/// Calls `visit(offset, pattern, length)` for each word of a message, and for what remains.
void walk_pattern(std::size_t size, std::uint64_t serial, auto visit)
{
    std::size_t offset = 0;
    for (; offset + word_size <= size; offset += word_size)
        visit(offset, pattern_word(serial, offset), word_size);
    if (offset < size)
        visit(offset, pattern_word(serial, offset), size - offset);
}

} // namespace

void write_payload(DataMode handling, std::span<std::byte> message, std::uint64_t serial)
{
    if (handling == DataMode::touch) {
        std::memset(message.data(), static_cast<std::uint8_t>(serial), message.size());
        return;
    }
    walk_pattern(message.size(), serial,
                 [&](std::size_t offset, std::uint64_t word, std::size_t length) {
                     std::memcpy(&message[offset], &word, length);
                 });
}

bool payload_is_correct(DataMode handling, std::span<const std::byte> message, std::uint64_t serial)
{
    bool holds = true;
    if (handling == DataMode::touch) {
        for (std::size_t offset = 0; offset < message.size(); offset += cache_line)
            holds &= message[offset] == static_cast<std::byte>(serial);
        return holds;
    }
    walk_pattern(message.size(), serial,
                 [&](std::size_t offset, std::uint64_t word, std::size_t length) {
                     holds &= std::memcmp(&message[offset], &word, length) == 0;
                 });
    return holds;
}

weft::Result<> payload_error(std::uint64_t errors)
{
    if (errors == 0)
        return {};
    return weft::Error{WEFT_ERR_PROTOCOL,
                       "messages that arrived with wrong bytes: " + std::to_string(errors) +
                           "; please report this, with the command line"};
}

} // namespace testpmd
