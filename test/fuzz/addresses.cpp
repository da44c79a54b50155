// SPDX-License-Identifier: BSD-3-Clause
// Addresses as text and as bytes, through the C ABI and into the table of peers.
#include "core/peer_table.hpp"
#include "target.hpp"
#include "wire/address.hpp"

namespace weft::fuzz {
namespace {

std::optional<weft_address> parsed_address(const std::string &text)
{
    weft_address encoded;
    if (weft_address_parse(text.c_str(), &encoded) != WEFT_OK) {
        expect_explained(weft_last_error());
        return std::nullopt;
    }
    // No part of the numbers is lost or wrapped.
    const Address address = *wire::decode(encoded);
    char *end = nullptr;
    EXPECT(std::strtoull(&text[text.rfind(':') + 1], &end, 10) == address.port);
    EXPECT((*end == '/' ? std::strtoull(end + 1, &end, 10) : 0) == std::size_t(address.context));
    EXPECT(*end == '\0');
    return encoded;
}

std::optional<Address> read_back(const weft_address &encoded)
{
    char text[WEFT_ADDRESS_TEXT];
    const Result<Address> address = wire::decode(encoded);
    EXPECT((weft_address_format(&encoded, text) == WEFT_OK) == bool(address));
    if (!address) {
        expect_explained(weft_last_error());
        return std::nullopt;
    }
    EXPECT(*wire::decode(wire::encode(*address)) == *address);

    Result<Address> again = resolve_address(text);
    EXPECT(again);
    // Text does not carry these.
    again->host = address->host;
    again->worker = address->worker;
    again->other_ips = address->other_ips;
    again->is_behind_nat = address->is_behind_nat;
    EXPECT(*again == *address);
    return *address;
}

void fuzz_addresses(Input input)
{
    core::PeerTable table(HostId{{1}});
    core::PeerTable with_workers(HostId{{1}});
    std::map<PeerId, Address> added;
    for (int count = 0; count < 4 && !input.empty(); ++count) {
        const std::optional<weft_address> encoded =
            input.get() % 2 == 0 ? parsed_address(input.word()) : input.get<weft_address>();
        std::optional<Address> address = encoded ? read_back(*encoded) : std::nullopt;
        if (!address)
            continue;
        EXPECT(with_workers.look_up(with_workers.add(*address)));
        // Worker ids merge and part names, so only without them is a handle decided by same().
        address->worker = {};
        address->is_behind_nat = false;
        const PeerId peer = table.add(*address);
        Address &latest = added.emplace(peer, *address).first->second;
        latest.ip = address->ip;
        if (address->host.known())
            latest.host = address->host;
        for (const auto &[other, its_address] : added) {
            EXPECT(*table.look_up(other) == its_address);
            EXPECT((other == peer) == table.same(*address, its_address));
        }
    }
}

const Registration addresses("addresses", fuzz_addresses);

} // namespace
} // namespace weft::fuzz
