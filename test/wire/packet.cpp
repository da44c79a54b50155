// SPDX-License-Identifier: BSD-3-Clause
#include "wire/packet.hpp"

#include "support/test.hpp"

#include <algorithm>
#include <numeric>

namespace weft::wire {
namespace {

// Each byte holds its own offset, so that a decoded field shows where it was read from.
template <std::size_t length>
std::array<std::byte, length> counting(PacketType type)
{
    std::array<std::uint8_t, length> bytes;
    std::iota(bytes.begin(), bytes.end(), 0);
    bytes[0] = static_cast<std::uint8_t>(type);
    return std::bit_cast<std::array<std::byte, length>>(bytes);
}

TEST(a_packet_header_has_the_documented_layout)
{
    const auto bytes = counting<32>(PacketType::data);
    const PacketHeader header = decode_header(bytes).value_or(PacketHeader{});
    CHECK(header.flags == 1 && header.piece == 2 && header.pieces == 3);
    CHECK_EQ(header.connection, ConnectionId{0x0f0e0d0c0b0a0908});
    CHECK_EQ(header.number, 0x13121110U);
    CHECK_EQ(header.receipt.next, 0x17161514U);
    CHECK_EQ(header.receipt.bitmap, 0x1b1a1918U);
    CHECK(header.receipt.echo == 0x1d1c && header.receipt.serial == 0x1f1e);
    CHECK(!decode_header(Bytes(bytes).first(31)));
    CHECK(!decode_header(counting<32>(PacketType::hello)));
}

TEST(a_greeting_has_the_documented_layout_and_may_grow)
{
    auto bytes = counting<100>(PacketType::join);
    CHECK(!decode_greeting(bytes));
    bytes[2] = std::byte{'W'};
    bytes[3] = std::byte{'f'};
    const Greeting greeting = decode_greeting(bytes).value_or(Greeting{});
    const Offer &offer = greeting.offer;
    CHECK_EQ(offer.connection, ConnectionId{0x1716151413121110});
    CHECK_EQ(offer.incarnation, 0x1f1e1d1c1b1a1918U);
    CHECK(offer.oldest_version == 0x2120 && offer.newest_version == 0x2322);
    CHECK(offer.features == 0x27262524 && offer.first_sequence == 0x2b2a2928);
    CHECK(offer.max_datagram == 0x2d2c && offer.queue_depth == 0x2f2e && offer.port == 0x3130);
    CHECK(offer.from == EndpointIndex{0x3332} && offer.to == EndpointIndex{0x3534});
    CHECK(greeting.cookie[0] == std::byte{56} && greeting.proof[0] == std::byte{72});
    CHECK(!decode_greeting(Bytes(bytes).first(87)));
}

TEST(the_checksum_is_crc32c_of_all_other_bytes)
{
    char text[] = "1234....56789";
    const MutableBytes datagram = std::as_writable_bytes(std::span(text).first(13));
    write_checksum(datagram);
    CHECK_EQ(Reader(datagram.subspan(4)).get<std::uint32_t>(), 0xe3069283);
}

TEST(the_checksum_catches_any_flipped_bit)
{
    auto bytes = counting<77>(PacketType::data);
    write_checksum(bytes);
    CHECK(checksum_holds(bytes));
    for (std::size_t bit = 0; bit < 8 * bytes.size(); ++bit) {
        auto damaged = bytes;
        damaged[bit / 8] ^= std::byte{1} << bit % 8;
        CHECK(!checksum_holds(damaged));
    }
}

} // namespace
} // namespace weft::wire
