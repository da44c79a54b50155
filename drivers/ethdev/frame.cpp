// SPDX-License-Identifier: BSD-3-Clause
#include "ethdev/frame.hpp"

#include "wire/bytes.hpp"

#include <rte_arp.h>
#include <rte_icmp.h>
#include <rte_ip.h>
#include <rte_udp.h>

#include <bit>

namespace weft::ethdev {
namespace {

using net::Arrival;
using Kind = Arrival::Kind;

static_assert(ethernet_header_size == sizeof(rte_ether_hdr) &&
              ip_header_size == sizeof(rte_ipv4_hdr) && udp_header_size == sizeof(rte_udp_hdr));

constexpr std::size_t ip_payload_offset = ethernet_header_size + ip_header_size;
constexpr std::uint8_t ecn_capable = 2; // ECT(0)
constexpr std::uint8_t icmp_unreachable = 3;
constexpr std::uint8_t icmp_time_exceeded = 11;
constexpr std::uint8_t code_port_unreachable = 3;
constexpr std::uint8_t code_too_big = 4;
constexpr std::uint8_t code_network_prohibited = 9;
constexpr std::uint8_t code_host_prohibited = 10;
constexpr std::uint8_t code_filtered = 13;

/// The caller has checked the length.
template <typename Header>
Header load(Bytes bytes)
{
    Header header;
    std::memcpy(&header, bytes.data(), sizeof header);
    return header;
}

void store(std::byte *out, const auto &header) { std::memcpy(out, &header, sizeof header); }

Mac mac_of(rte_ether_addr address) { return std::bit_cast<Mac>(address); }
rte_ether_addr address_of(const Mac &mac) { return std::bit_cast<rte_ether_addr>(mac); }

/// The ones' complement sum, which is 0xffff over bytes whose checksum holds.
std::uint16_t sum_of(Bytes bytes, std::uint32_t start = 0)
{
    std::uint32_t sum = start + rte_raw_cksum(bytes.data(), bytes.size());
    sum = (sum & 0xffff) + (sum >> 16);
    return static_cast<std::uint16_t>(sum + (sum >> 16));
}

std::uint16_t checksum_of(Bytes bytes, std::uint32_t start = 0)
{
    return static_cast<std::uint16_t>(~sum_of(bytes, start));
}

struct IpPacket {
    /// Empty unless the bytes start with a whole IPv4 header.
    static std::optional<IpPacket> from(Bytes bytes)
    {
        if (bytes.size() < ip_header_size)
            return std::nullopt;
        const auto header = load<rte_ipv4_hdr>(bytes);
        const std::size_t header_size = rte_ipv4_hdr_len(&header);
        const std::size_t present = std::min<std::size_t>(ntohs(header.total_length), bytes.size());
        if (header.version_ihl >> 4 != 4 || header_size < ip_header_size || header_size > present)
            return std::nullopt;
        return IpPacket{header, bytes.first(present), bytes.first(present).subspan(header_size)};
    }

    Ipv4 source() const { return ntohl(header.src_addr); }
    Ipv4 destination() const { return ntohl(header.dst_addr); }
    std::size_t length() const { return ntohs(header.total_length); }
    bool has_more_fragments() const { return ntohs(header.fragment_offset) & RTE_IPV4_HDR_MF_FLAG; }
    bool is_later_fragment() const
    {
        return ntohs(header.fragment_offset) & RTE_IPV4_HDR_OFFSET_MASK;
    }
    bool is_intact() const
    {
        return bytes.size() == length() &&
               checksum_of(bytes.first(bytes.size() - payload.size())) == 0;
    }

    rte_ipv4_hdr header;
    Bytes bytes; ///< As much as is there, without Ethernet's padding.
    Bytes payload;
};

bool udp_holds(const IpPacket &ip, const Received &frame, const LocalAddress &local_address)
{
    const auto udp = load<rte_udp_hdr>(ip.payload);
    if (ntohs(udp.dgram_len) != ip.payload.size())
        return false;
    if (frame.udp_verified || udp.dgram_cksum == 0)
        return true;
    // A kernel that counts on an offload puts in the sum of the pseudo-header alone.
    const std::uint16_t unfinished = rte_ipv4_phdr_cksum(&ip.header, 0);
    return (local_address.relies_on_crc && udp.dgram_cksum == unfinished) ||
           checksum_of(ip.payload, unfinished) == 0;
}

Verdict classify_udp(const IpPacket &ip, const Received &frame, const LocalAddress &local_address,
                     Arrival &arrival)
{
    if (ip.payload.size() < udp_header_size)
        return Verdict::malformed;
    const auto udp = load<rte_udp_hdr>(ip.payload);
    Kind kind = Kind::datagram;
    if (ip.length() > local_address.mtu || ip.has_more_fragments() || frame.continues) [[unlikely]]
        kind = Kind::oversized;
    else if (!ip.is_intact() || !udp_holds(ip, frame, local_address)) [[unlikely]]
        kind = Kind::corrupt;
    if (ntohs(udp.dst_port) != local_address.port) [[unlikely]]
        return kind == Kind::datagram ? Verdict::closed_port : Verdict::foreign;

    arrival = {.bytes = ip.payload.subspan(udp_header_size),
               .path = {.remote = Ip::v4(ip.source()), .local = {}, .port = ntohs(udp.src_port)},
               .kind = kind,
               .is_marked =
                   (ip.header.type_of_service & RTE_IPV4_HDR_ECN_MASK) == RTE_IPV4_HDR_ECN_CE};
    return Verdict::arrival;
}

Kind kind_of_bounce(const rte_icmp_hdr &icmp, bool from_destination)
{
    if (icmp.icmp_type != icmp_unreachable)
        return Kind::host_unreachable;
    switch (icmp.icmp_code) {
    case code_port_unreachable:
        // Only the destination knows its ports. Firewalls reject with this code by default.
        return from_destination ? Kind::port_unreachable : Kind::prohibited;
    case code_too_big:
        return Kind::too_big;
    case code_network_prohibited:
    case code_host_prohibited:
    case code_filtered:
        return Kind::prohibited;
    default:
        return Kind::host_unreachable;
    }
}

Verdict classify_bounce(const IpPacket &ip, const rte_icmp_hdr &icmp,
                        const LocalAddress &local_address, Arrival &arrival)
{
    const std::optional<IpPacket> sent = IpPacket::from(ip.payload.subspan(sizeof icmp));
    if (!sent || sent->payload.size() < udp_header_size)
        return Verdict::malformed;
    const auto udp = load<rte_udp_hdr>(sent->payload);
    if (sent->header.next_proto_id != IPPROTO_UDP || sent->source() != local_address.subnet.own ||
        sent->is_later_fragment() || ntohs(udp.src_port) != local_address.port)
        return Verdict::foreign;

    arrival = {
        .bytes = sent->payload.subspan(udp_header_size),
        .path = {.remote = Ip::v4(sent->destination()), .local = {}, .port = ntohs(udp.dst_port)},
        .kind = kind_of_bounce(icmp, ip.source() == sent->destination())};
    if (arrival.kind == Kind::too_big) {
        // The next hop's MTU stands where an echo has its sequence number (RFC 1191).
        constexpr std::size_t overhead = ip_header_size + udp_header_size;
        const std::size_t mtu = std::max<std::size_t>(ntohs(icmp.icmp_seq_nb), overhead);
        arrival.fits = static_cast<std::uint16_t>(mtu - overhead);
    }
    return Verdict::arrival;
}

Verdict classify_icmp(const IpPacket &ip, const LocalAddress &local_address, Arrival &arrival)
{
    if (ip.length() > local_address.mtu || ip.has_more_fragments())
        return Verdict::foreign;
    if (ip.payload.size() < sizeof(rte_icmp_hdr) || !ip.is_intact() || checksum_of(ip.payload) != 0)
        return Verdict::malformed;
    const auto icmp = load<rte_icmp_hdr>(ip.payload);
    if (icmp.icmp_type == icmp_unreachable || icmp.icmp_type == icmp_time_exceeded)
        return classify_bounce(ip, icmp, local_address, arrival);
    return icmp.icmp_type == RTE_IP_ICMP_ECHO_REQUEST ? Verdict::ping : Verdict::foreign;
}

Verdict classify_arp(Bytes body)
{
    if (body.size() < sizeof(rte_arp_hdr))
        return Verdict::malformed;
    const auto arp = load<rte_arp_hdr>(body);
    const std::uint16_t operation = ntohs(arp.arp_opcode);
    const bool understood = ntohs(arp.arp_hardware) == RTE_ARP_HRD_ETHER &&
                            ntohs(arp.arp_protocol) == RTE_ETHER_TYPE_IPV4 &&
                            arp.arp_hlen == sizeof(Mac) && arp.arp_plen == sizeof(Ipv4) &&
                            (operation == RTE_ARP_OP_REQUEST || operation == RTE_ARP_OP_REPLY);
    return understood && is_unicast(mac_of(arp.arp_data.arp_sha)) ? Verdict::arp
                                                                  : Verdict::malformed;
}

void write_ethernet(std::byte *out, const Mac &from, const Mac &to, std::uint16_t type)
{
    store(out, rte_ether_hdr{address_of(to), address_of(from), htons(type)});
}

/// Writes the Ethernet and IPv4 headers, and returns the latter.
rte_ipv4_hdr write_ip(std::byte *out, const LocalAddress &from, const Mac &next_hop, Ipv4 to,
                      std::uint8_t protocol, std::size_t payload_size, Checksums checksums,
                      bool ecn = false)
{
    rte_ipv4_hdr ip{};
    ip.type_of_service = ecn ? ecn_capable : 0;
    ip.version_ihl = RTE_IPV4_VHL_DEF;
    ip.total_length = htons(static_cast<std::uint16_t>(ip_header_size + payload_size));
    // What is never fragmented needs no id (RFC 6864).
    ip.fragment_offset = htons(RTE_IPV4_HDR_DF_FLAG);
    ip.time_to_live = IPDEFTTL;
    ip.next_proto_id = protocol;
    ip.src_addr = htonl(from.subnet.own);
    ip.dst_addr = htonl(to);
    if (checksums != Checksums::offloaded)
        ip.hdr_checksum = checksum_of(std::as_bytes(std::span(&ip, 1)));
    write_ethernet(out, from.mac, next_hop, RTE_ETHER_TYPE_IPV4);
    store(out + ethernet_header_size, ip);
    return ip;
}

/// It goes back the way that `cause` came, so that a stranger needs no entry in the ARP cache.
std::size_t write_icmp(std::byte *out, const LocalAddress &from, Bytes cause, rte_icmp_hdr icmp,
                       Bytes body)
{
    const Mac next_hop = mac_of(load<rte_ether_hdr>(cause).src_addr);
    const Ipv4 to = ntohl(load<rte_ipv4_hdr>(cause.subspan(ethernet_header_size)).src_addr);
    write_ip(out, from, next_hop, to, IPPROTO_ICMP, sizeof icmp + body.size(), Checksums::software);
    icmp.icmp_cksum = 0;
    icmp.icmp_cksum = checksum_of(std::as_bytes(std::span(&icmp, 1)), sum_of(body));
    store(out + ip_payload_offset, icmp);
    copy_bytes(out + ip_payload_offset + sizeof icmp, body.data(), body.size());
    return ip_payload_offset + sizeof icmp + body.size();
}

} // namespace

Verdict classify(const Received &frame, const LocalAddress &local_address, Arrival &arrival)
{
    if (frame.bytes.size() < ethernet_header_size) [[unlikely]]
        return Verdict::malformed;
    const auto ethernet = load<rte_ether_hdr>(frame.bytes);
    const Bytes body = frame.bytes.subspan(ethernet_header_size);
    const Mac to = mac_of(ethernet.dst_addr);
    if (ntohs(ethernet.ether_type) == RTE_ETHER_TYPE_ARP) [[unlikely]]
        return to == local_address.mac || to == broadcast_mac ? classify_arp(body)
                                                              : Verdict::foreign;
    if (ntohs(ethernet.ether_type) != RTE_ETHER_TYPE_IPV4 || to != local_address.mac) [[unlikely]]
        return Verdict::foreign;

    const std::optional<IpPacket> ip = IpPacket::from(body);
    if (!ip || !is_unicast(mac_of(ethernet.src_addr))) [[unlikely]]
        return Verdict::malformed;
    if (ip->destination() != local_address.subnet.own ||
        !local_address.subnet.names_a_host(ip->source()) || ip->is_later_fragment()) [[unlikely]]
        return Verdict::foreign;
    if (ip->header.next_proto_id == IPPROTO_UDP) [[likely]]
        return classify_udp(*ip, frame, local_address, arrival);
    return ip->header.next_proto_id == IPPROTO_ICMP ? classify_icmp(*ip, local_address, arrival)
                                                    : Verdict::foreign;
}

std::uint16_t addressee_of(Bytes frame)
{
    if (frame.size() < ethernet_header_size ||
        ntohs(load<rte_ether_hdr>(frame).ether_type) != RTE_ETHER_TYPE_IPV4)
        return 0;
    const auto udp_in = [](const std::optional<IpPacket> &ip) {
        const bool has_one =
            ip && ip->header.next_proto_id == IPPROTO_UDP && ip->payload.size() >= udp_header_size;
        return has_one ? load<rte_udp_hdr>(ip->payload) : rte_udp_hdr{};
    };
    const std::optional<IpPacket> ip = IpPacket::from(frame.subspan(ethernet_header_size));
    if (!ip || ip->header.next_proto_id != IPPROTO_ICMP ||
        ip->payload.size() < sizeof(rte_icmp_hdr))
        return ntohs(udp_in(ip).dst_port);
    return ntohs(udp_in(IpPacket::from(ip->payload.subspan(sizeof(rte_icmp_hdr)))).src_port);
}

Arp read_arp(Bytes frame)
{
    const auto arp = load<rte_arp_hdr>(frame.subspan(ethernet_header_size));
    return {.is_request = ntohs(arp.arp_opcode) == RTE_ARP_OP_REQUEST,
            .sender_mac = mac_of(arp.arp_data.arp_sha),
            .sender = ntohl(arp.arp_data.arp_sip),
            .target_mac = mac_of(arp.arp_data.arp_tha),
            .target = ntohl(arp.arp_data.arp_tip)};
}

std::size_t write_arp(std::byte *out, const Arp &arp)
{
    write_ethernet(out, arp.sender_mac, arp.is_request ? broadcast_mac : arp.target_mac,
                   RTE_ETHER_TYPE_ARP);
    store(out + ethernet_header_size,
          rte_arp_hdr{.arp_hardware = htons(RTE_ARP_HRD_ETHER),
                      .arp_protocol = htons(RTE_ETHER_TYPE_IPV4),
                      .arp_hlen = sizeof(Mac),
                      .arp_plen = sizeof(Ipv4),
                      .arp_opcode = htons(arp.is_request ? RTE_ARP_OP_REQUEST : RTE_ARP_OP_REPLY),
                      .arp_data = {address_of(arp.sender_mac), htonl(arp.sender),
                                   address_of(arp.target_mac), htonl(arp.target)}});
    return ethernet_header_size + sizeof(rte_arp_hdr);
}

std::size_t write_datagram(std::byte *out, const LocalAddress &from, const Mac &next_hop,
                           const net::FourTuple &to, const net::Datagram &payload,
                           Checksums checksums)
{
    const auto length = static_cast<std::uint16_t>(udp_header_size + payload.size());
    const rte_ipv4_hdr ip =
        write_ip(out, from, next_hop, to.remote.as_v4(), IPPROTO_UDP, length, checksums, to.ecn);
    std::byte *start = out + ip_payload_offset + udp_header_size;
    wire::Writer(start).put_bytes(payload.head).put_bytes(payload.tail);
    constexpr unsigned first_dynamic_port = 0xc000;
    const auto source = static_cast<std::uint16_t>(
        to.flow == 0 ? from.port : first_dynamic_port | (from.port * net::source_ports + to.flow));
    // An offload starts from the sum of the pseudo-header, too.
    rte_udp_hdr udp{htons(source), htons(to.port), htons(length), rte_ipv4_phdr_cksum(&ip, 0)};
    if (checksums == Checksums::software) {
        const std::uint16_t sum =
            checksum_of(std::as_bytes(std::span(&udp, 1)), sum_of({start, payload.size()}));
        udp.dgram_cksum = sum == 0 ? 0xffff : sum; // 0 would mean "none".
    } else if (checksums == Checksums::ip_only) {
        udp.dgram_cksum = 0;
    }
    store(out + ip_payload_offset, udp);

    return ip_payload_offset + length;
}

std::size_t write_echo_reply(std::byte *out, const LocalAddress &from, Bytes ping)
{
    const std::optional<IpPacket> ip = IpPacket::from(ping.subspan(ethernet_header_size));
    if (!ip)
        return 0;
    auto icmp = load<rte_icmp_hdr>(ip->payload);
    icmp.icmp_type = RTE_IP_ICMP_ECHO_REPLY;
    return write_icmp(out, from, ping, icmp, ip->payload.subspan(sizeof icmp));
}

std::size_t write_port_unreachable(std::byte *out, const LocalAddress &from, Bytes frame)
{
    constexpr std::size_t own_headers = ip_header_size + sizeof(rte_icmp_hdr);
    constexpr std::size_t longest_error = 576;
    const std::optional<IpPacket> ip = IpPacket::from(frame.subspan(ethernet_header_size));
    if (!ip || ip->payload.size() < udp_header_size + own_headers)
        return 0;
    return write_icmp(out, from, frame, {icmp_unreachable, code_port_unreachable, 0, 0, 0},
                      ip->bytes.first(std::min(ip->length(), longest_error) - own_headers));
}

} // namespace weft::ethdev
