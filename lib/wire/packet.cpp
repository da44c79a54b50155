// SPDX-License-Identifier: BSD-3-Clause
#include "wire/packet.hpp"

#include <rte_hash_crc.h>

#include <cstddef>

namespace weft::wire {
namespace {

constexpr std::size_t checksum_at = offsetof(PacketHeader, checksum);
static_assert(checksum_at == offsetof(Greeting, checksum));
static_assert(checksum_at == offsetof(DatagramHeader, checksum));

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

// Of all bytes but the field itself.
std::uint32_t checksum(Bytes datagram)
{
    const std::uint32_t front = extend_crc(~0U, datagram.first(checksum_at));
    return ~extend_crc(front, datagram.subspan(checksum_at + sizeof front));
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

void write_checksum(MutableBytes datagram)
{
    Writer(&datagram[checksum_at]).put(checksum(datagram));
}

bool checksum_holds(Bytes datagram)
{
    return Reader(datagram.subspan(checksum_at)).get<std::uint32_t>() == checksum(datagram);
}

} // namespace weft::wire
