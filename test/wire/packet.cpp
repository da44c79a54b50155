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
    auto bytes = counting<16>(PacketType::data);
    bytes[3] = std::byte{0xa3};
    const PacketHeader header = decode_header(bytes).value_or(PacketHeader{});
    CHECK(header.flags == 1 && header.path == 2 && header.epoch == 0xa3);
    CHECK_EQ(header.number, 0x07060504U);
    CHECK_EQ(header.connection, ConnectionId{0x0f0e0d0c0b0a0908});
    CHECK(!decode_header(Bytes(bytes).first(15)));
    CHECK(!decode_header(counting<16>(PacketType::hello)));
    CHECK(!decode_header(counting<16>(PacketType::datagram)));
}

TEST(a_control_has_the_documented_layout)
{
    const auto control = std::bit_cast<Control>(counting<16>({}));
    CHECK(control.value == 0x03020100 && control.piece == 4 && control.pieces == 5);
    CHECK(control.marks == 0x0706 && control.next == 0x0b0a0908 && control.largest == 0x0f0e0d0c);
}

TEST(a_greeting_has_the_documented_layout_and_may_grow)
{
    auto bytes = counting<100>(PacketType::join);
    CHECK(!decode_greeting(bytes));
    bytes[2] = std::byte{'W'};
    bytes[3] = std::byte{'f'};
    const Greeting greeting = decode_greeting(bytes).value_or(Greeting{});
    CHECK(greeting.refusal == Refusal{1} && greeting.checksum == 0x07060504);
    CHECK_EQ(greeting.receiver, ConnectionId{0x0f0e0d0c0b0a0908});
    CHECK_EQ(greeting.sender, ConnectionId{0x1716151413121110});
    CHECK_EQ(greeting.worker, WorkerId{0x1f1e1d1c1b1a1918});
    CHECK(greeting.oldest_version == 0x2120 && greeting.newest_version == 0x2322);
    CHECK_EQ(greeting.asked_ip, 0x2f2e2d2c2b2a2928U);
    CHECK_EQ(greeting.port, 0x3130);
    CHECK(greeting.from == EndpointIndex{0x3332} && greeting.to == EndpointIndex{0x3534});
    CHECK(greeting.cookie[0] == std::byte{56} && greeting.mac[0] == std::byte{72});
    CHECK(!decode_greeting(Bytes(bytes).first(87)));
}

TEST(an_offer_has_the_documented_layout)
{
    const auto offer = std::bit_cast<Offer>(counting<304>({}));
    CHECK_EQ(offer.connection, ConnectionId{0x0706050403020100});
    CHECK_EQ(offer.worker, WorkerId{0x0f0e0d0c0b0a0908});
    CHECK(offer.reset_token[0] == std::byte{16});
    CHECK(offer.features == 0x23222120 && offer.first_sequence == 0x27262524);
    CHECK(offer.max_datagram == 0x2928 && offer.queue_depth == 0x2b2a);
    CHECK(offer.ips.count == 0x2d2c && offer.ips.same_interface == 0x2f2e);
    CHECK(offer.ips.ips[0].bytes[0] == 48 && offer.ips.ips[1].bytes[0] == 64);
}

TEST(a_datagram_header_has_the_documented_layout)
{
    const auto header = std::bit_cast<DatagramHeader>(counting<52>(PacketType::datagram));
    CHECK(header.version == 1 && header.magic == 0x0302 && header.number == 0x07060504);
    CHECK(header.session == DatagramHeader::Session{0x0b0a0908, 0x0f0e0d0c, 0x13121110});
    CHECK(header.age_ms == 0x17161514 && header.destination == 0x1b1a1918 &&
          header.ticket == 0x1f1e1d1c);
    CHECK(header.from == EndpointIndex{0x2120} && header.to == EndpointIndex{0x2322});
    CHECK(header.tag[0] == std::byte{36});
}

TEST(the_checksum_is_crc32c_of_its_parts)
{
    const Bytes digits = std::as_bytes(std::span("123456789")).first(9);
    for (std::size_t cut = 0; cut <= digits.size(); ++cut)
        CHECK_EQ(crc32c({digits.first(cut), digits.subspan(cut)}), 0xe3069283);
}

TEST(a_greetings_checksum_covers_every_other_bit)
{
    const auto bytes = counting<101>(PacketType::join);
    for (std::size_t bit = 0; bit < 8 * bytes.size(); ++bit) {
        auto damaged = bytes;
        damaged[bit / 8] ^= std::byte{1} << bit % 8;
        CHECK_EQ(greeting_checksum(damaged) == greeting_checksum(bytes), bit / 32 == 1);
    }
}

TEST(a_packet_number_expands_to_the_nearest)
{
    CHECK_EQ(expand(5, 0), 5U);
    CHECK_EQ(expand(0xfffffffe, 3), 0xfffffffeU); // No number is negative.
    CHECK_EQ(expand(2, 0xfffffffe), 0x100000002U);
    CHECK_EQ(expand(0xfffffffe, 0x100000002), 0xfffffffeU);
}

} // namespace
} // namespace weft::wire
