// SPDX-License-Identifier: BSD-3-Clause
#include "wire/address.hpp"

#include "runtime/text.hpp"
#include "wire/bytes.hpp"

namespace weft::wire {
namespace {

constexpr std::uint16_t version = 1;
constexpr std::uint16_t behind_nat = 1;

} // namespace

weft_address encode(const Address &address)
{
    weft_address encoded{};
    Writer(reinterpret_cast<std::byte *>(encoded.bytes))
        .put(version, address.port, address.context,
             address.is_behind_nat ? behind_nat : std::uint16_t{0}, address.host, address.ip,
             address.worker);
    return encoded;
}

Result<Address> decode(const weft_address &encoded)
{
    Reader reader(std::as_bytes(std::span(encoded.bytes)));
    if (const auto found = reader.get<std::uint16_t>(); found != version)
        return make_error(WEFT_ERR_INVALID,
                          "these bytes are no Weft address (version {}); get one from "
                          "weft_endpoint_address or weft_address_parse",
                          found);
    Address address;
    address.port = reader.get<std::uint16_t>();
    address.context = reader.get<EndpointIndex>();
    address.is_behind_nat = (reader.get<std::uint16_t>() & behind_nat) != 0;
    address.host = reader.get<HostId>();
    address.ip = reader.get<Ip>();
    address.worker = reader.get<WorkerId>();
    return address;
}

} // namespace weft::wire
