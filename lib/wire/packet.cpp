// SPDX-License-Identifier: BSD-3-Clause
#include "wire/packet.hpp"

#include <rte_hash_crc.h>

#include <cstddef>

namespace weft::wire {
namespace {

std::uint32_t extend_crc(std::uint32_t crc, Bytes bytes)
{
    // rte_hash_crc would read these words through misaligned pointers.
    Reader reader(bytes);
    while (reader.rest().size() >= sizeof(std::uint64_t))
        crc = rte_hash_crc_8byte(reader.get<std::uint64_t>(), crc);
    while (!reader.rest().empty())
        crc = rte_hash_crc_1byte(reader.get<std::uint8_t>(), crc);
    return crc;
}

} // namespace

std::optional<Greeting> decode_greeting(Bytes datagram)
{
    Reader reader(datagram);
    const auto greeting = reader.get<Greeting>();
    if (!reader.ok() || greeting.magic != Greeting::weft_magic ||
        greeting.type < PacketType::hello || greeting.type > PacketType::refusal)
        return std::nullopt;
    return greeting;
}

std::uint32_t crc32c(std::initializer_list<Bytes> parts)
{
    std::uint32_t crc = ~0U;
    for (const Bytes part : parts)
        crc = extend_crc(crc, part);
    return ~crc;
}

std::uint32_t greeting_checksum(Bytes datagram)
{
    return crc32c({datagram.first(offsetof(Greeting, checksum)),
                   datagram.subspan(offsetof(Greeting, receiver))});
}

} // namespace weft::wire
