// SPDX-License-Identifier: BSD-3-Clause
#include "ethdev/frames.hpp"

namespace weft::test {
namespace {

constexpr std::uint8_t udp_protocol = 17;

void append(Frame &frame, std::unsigned_integral auto field)
{
    for (std::size_t left = sizeof field; left > 0; --left)
        frame.push_back(static_cast<std::byte>(field >> 8 * (left - 1)));
}

void append(Frame &frame, const std::ranges::range auto &bytes)
{
    for (const auto byte : bytes)
        frame.push_back(static_cast<std::byte>(byte));
}

Frame join(const auto &...fields)
{
    Frame frame;
    (append(frame, fields), ...);
    return frame;
}

std::uint16_t word(std::size_t value) { return static_cast<std::uint16_t>(value); }

std::uint16_t sum_of(Bytes bytes)
{
    std::size_t sum = 0;
    for (std::size_t at = 0; at < bytes.size(); ++at)
        sum += std::to_integer<std::size_t>(bytes[at]) << (at % 2 == 0 ? 8 : 0);
    return word((sum + 0xfffe) % 0xffff + 1);
}

Frame pseudo_header(const Frame &udp)
{
    return join(Bytes(udp).subspan(ip_at + 12, 8), word(udp_protocol),
                Bytes(udp).subspan(udp_at + 4, 2));
}

Frame arp(std::uint16_t operation, const Party &from, const ethdev::Mac &to, const Party &target)
{
    return join(to, from.mac, word(0x0806), word(1), word(0x0800), word(0x0604), operation,
                from.mac, from.ip, target.mac, target.ip);
}

} // namespace

Frame arp_request(const Party &from, ethdev::Ipv4 wanted)
{
    return arp(1, from, ethdev::broadcast_mac, {{}, wanted, 0});
}

Frame arp_reply(const Party &from, const Party &to) { return arp(2, from, to.mac, to); }

Frame ip_frame(const Party &from, const Party &to, std::uint8_t protocol, Bytes payload,
               Bytes options)
{
    const std::size_t header_size = 20 + options.size();
    const Frame header =
        join(word(0x4000 + (header_size / 4 << 8)), word(header_size + payload.size()), word(0),
             word(0x4000), std::uint8_t{64}, protocol, word(0), from.ip, to.ip, options);
    return join(to.mac, from.mac, word(0x0800), with_field(header, 10, 0xffffU - sum_of(header)),
                payload);
}

Frame udp_frame(const Party &from, const Party &to, Bytes payload, Bytes ip_options)
{
    const std::uint16_t length = word(8 + payload.size());
    const Frame udp = join(from.port, to.port, length, word(0), payload);
    const std::uint16_t sum = sum_of(join(from.ip, to.ip, word(udp_protocol), length, udp));
    return ip_frame(from, to, udp_protocol, with_field(udp, 6, sum == 0xffff ? sum : 0xffffU - sum),
                    ip_options);
}

Frame icmp_frame(const Party &from, const Party &to, std::uint8_t type, std::uint8_t code,
                 std::uint32_t rest, Bytes body)
{
    const Frame icmp = join(type, code, word(0), rest, body);
    return ip_frame(from, to, 1, with_field(icmp, 2, 0xffffU - sum_of(icmp)));
}

Frame with_field(Frame frame, std::size_t offset, std::size_t value)
{
    frame.at(offset) = static_cast<std::byte>(value >> 8);
    frame.at(offset + 1) = static_cast<std::byte>(value);
    return frame;
}

Frame with_ip_field(Frame frame, std::size_t offset, std::size_t value)
{
    frame = with_field(with_field(std::move(frame), ip_at + offset, value), ip_at + 10, 0);
    return with_field(frame, ip_at + 10, 0xffffU - sum_of(Bytes(frame).subspan(ip_at, 20)));
}

Frame with_unfinished_checksum(const Frame &udp)
{
    return with_field(udp, udp_checksum_at, sum_of(pseudo_header(udp)));
}

} // namespace weft::test
