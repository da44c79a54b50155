// SPDX-License-Identifier: BSD-3-Clause
#include "wire/address.hpp"

#include "runtime/text.hpp"
#include "wire/bytes.hpp"

namespace weft::wire {
namespace {

constexpr std::uint16_t version = 2;
constexpr std::uint8_t behind_nat = 1;

} // namespace

weft_address encode(const Address &address)
{
    weft_address encoded{};
    const PackedIps &others = address.other_ips;
    Writer(reinterpret_cast<std::byte *>(encoded.bytes))
        .put(version, address.port, address.context,
             address.is_behind_nat ? behind_nat : std::uint8_t{0},
             std::uint8_t(others.v6_count << 4 | others.v4_count), address.host, address.ip,
             address.worker, others.bytes);
    return encoded;
}

Result<Address> decode(const weft_address &encoded)
{
    Reader reader(std::as_bytes(std::span(encoded.bytes)));
    if (const auto found = reader.get<std::uint16_t>(); found != version)
        return make_error(
            WEFT_ERR_INVALID,
            "these bytes are no Weft address of this release (version {}); get one from "
            "weft_endpoint_address or weft_address_parse, and run the same release on both sides",
            found);
    Address address;
    address.port = reader.get<std::uint16_t>();
    address.context = reader.get<EndpointIndex>();
    address.is_behind_nat = (reader.get<std::uint8_t>() & behind_nat) != 0;
    const auto counts = reader.get<std::uint8_t>();
    address.host = reader.get<HostId>();
    address.ip = reader.get<Ip>();
    address.worker = reader.get<WorkerId>();
    address.other_ips = {std::uint8_t(counts & 0xf), std::uint8_t(counts >> 4),
                         reader.get<decltype(PackedIps::bytes)>()};
    if (!address.other_ips.is_valid())
        return Error{WEFT_ERR_INVALID, "these bytes are no Weft address, as they count too many "
                                       "IPs; pass all 64 on unchanged"};
    return address;
}

} // namespace weft::wire
