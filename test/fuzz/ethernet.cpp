// SPDX-License-Identifier: BSD-3-Clause
#include "ethernet.hpp"

#include "ethdev/frame.hpp"

namespace weft::fuzz {
namespace {

using ethdev::LocalAddress;
using ethdev::Verdict;

std::size_t field_at(Bytes bytes, std::size_t at)
{
    return std::to_integer<std::size_t>(bytes[at]) << 8 |
           (at + 1 < bytes.size() ? std::to_integer<std::size_t>(bytes[at + 1]) : 0);
}

void set_field(MutableBytes bytes, std::size_t at, std::size_t value)
{
    bytes[at] = std::byte(value >> 8);
    bytes[at + 1] = std::byte(value);
}

void mend_sum(MutableBytes covered, std::size_t at)
{
    set_field(covered, at, 0);
    std::size_t sum = 0;
    for (std::size_t next = 0; next < covered.size(); next += 2)
        sum += field_at(covered, next);
    set_field(covered, at, 0xffff - sum % 0xffff);
}

/// Makes the lengths and sums of an IPv4 packet fit. UDP does without its sum.
void mend_ip(MutableBytes packet)
{
    const std::size_t header =
        packet.empty() ? 0 : std::to_integer<std::size_t>(packet[0]) % 16 * 4;
    if (header < ethdev::ip_header_size || packet.size() < header + ethdev::udp_header_size)
        return;
    set_field(packet, 2, packet.size());
    mend_sum(packet.first(header), 10);
    if (const MutableBytes payload = packet.subspan(header); packet[9] == std::byte{1})
        mend_sum(payload, 2);
    else
        set_field(payload, 4, payload.size());
}

/// As the host that sent `frame` takes our answer to it.
Verdict verdict_there(Bytes answer, Bytes frame, const LocalAddress &local_address,
                      std::uint16_t port, net::Arrival &arrival)
{
    const auto ip = static_cast<ethdev::Ipv4>(field_at(frame, 26) << 16 | field_at(frame, 28));
    LocalAddress sender{.mac = {}, .subnet = {ip, ~0U}, .port = port, .mtu = local_address.mtu};
    std::memcpy(sender.mac.data(), &frame[sender.mac.size()], sender.mac.size());
    return classify({answer}, sender, arrival);
}

void expect_way_back(const net::Arrival &arrival, Bytes frame, const LocalAddress &local_address,
                     MutableBytes out)
{
    ethdev::Mac sender;
    std::memcpy(sender.data(), &frame[sender.size()], sender.size());
    const std::size_t length = write_datagram(out.data(), local_address, sender, arrival.path,
                                              {arrival.bytes}, ethdev::Checksums::software);
    net::Arrival back;
    EXPECT(verdict_there(out.first(length), frame, local_address, arrival.path.port, back) ==
           Verdict::arrival);
    EXPECT(back.kind == arrival.kind && std::ranges::equal(back.bytes, arrival.bytes));
}

} // namespace

void fuzz_ethernet(Input input)
{
    const unsigned choice = input.get();
    const LocalAddress local_address = {.mac = {2, 0, 0, 0, 0, 1},
                                        .subnet = {.own = 0x0a000001, .mask = 0xffffff00},
                                        .port = 7400,
                                        .mtu = 576,
                                        .relies_on_crc = (choice & 1) != 0};
    const std::size_t padding = input.number() % 700;
    const Bytes given = std::as_bytes(std::span(input.text()));
    std::vector<std::byte> frame(given.size() + padding);
    std::ranges::copy(given, frame.begin());
    if ((choice & 2) != 0 && frame.size() > ethdev::ethernet_header_size)
        mend_ip(MutableBytes(frame).subspan(ethdev::ethernet_header_size));

    std::vector<std::byte> out(ethdev::ethernet_header_size + local_address.mtu);
    net::Arrival arrival;
    const std::uint16_t addressee = ethdev::addressee_of(frame);
    const Verdict verdict =
        classify({frame, (choice & 4) != 0, (choice & 8) != 0}, local_address, arrival);
    if (verdict == Verdict::arrival) {
        EXPECT(addressee == local_address.port && lies_within(arrival.bytes, frame));
        if (arrival.kind == net::Arrival::Kind::datagram)
            expect_way_back(arrival, frame, local_address, out);
    } else if (verdict == Verdict::arp) {
        const std::size_t length = write_arp(out.data(), ethdev::read_arp(frame));
        EXPECT(
            std::ranges::equal(Bytes(out).first(length).subspan(ethdev::ethernet_header_size),
                               Bytes(frame).first(length).subspan(ethdev::ethernet_header_size)));
    } else if (verdict == Verdict::ping) {
        const std::size_t length = write_echo_reply(out.data(), local_address, frame);
        EXPECT(length <= frame.size() &&
               verdict_there(Bytes(out).first(length), frame, local_address, 0, arrival) ==
                   Verdict::foreign);
    } else if (verdict == Verdict::closed_port) {
        const Bytes answer =
            Bytes(out).first(write_port_unreachable(out.data(), local_address, frame));
        EXPECT(answer.size() <= frame.size());
        EXPECT(answer.empty() ||
               verdict_there(answer, frame, local_address, ethdev::addressee_of(answer), arrival) ==
                   Verdict::arrival);
    }
}

} // namespace weft::fuzz
