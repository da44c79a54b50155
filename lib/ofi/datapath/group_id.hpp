// SPDX-License-Identifier: BSD-3-Clause
// The members of a joined set each compute its group id, with no exchange. Other releases must
// compute the same id, so this is part of the wire format.
#pragma once

#include <weft/collective.h>

#include <algorithm>
#include <cstdint>
#include <string_view>
#include <vector>

namespace weft::ofi {

/// FNV-1a.
class Fingerprint {
public:
    void add(std::uint64_t value) { hash_ = (hash_ ^ value) * 0x100000001b3; }
    std::uint64_t value() const { return hash_; }

private:
    std::uint64_t hash_ = 0xcbf29ce484222325;
};

inline std::uint64_t fingerprint_of(const weft_address &address)
{
    char text[WEFT_ADDRESS_TEXT] = {};
    weft_address_format(&address, text);
    Fingerprint fingerprint;
    for (const char letter : std::string_view(text))
        fingerprint.add(static_cast<unsigned char>(letter));
    return fingerprint.value();
}

/// Of one receive context at that address.
inline std::uint64_t fingerprint_of(std::uint64_t of_address, std::uint64_t context)
{
    return of_address + context;
}

/// Of a set, from those of its members. Their order does not count: endpoints that join the same
/// members in different orders must get one id, so that they meet and are told of the mismatch.
inline std::uint64_t fingerprint_of(std::vector<std::uint64_t> members)
{
    std::ranges::sort(members);
    Fingerprint fingerprint;
    for (const std::uint64_t member : members)
        fingerprint.add(member);
    return fingerprint.value();
}

inline std::uint64_t group_id(std::uint64_t of_set, std::uint64_t earlier_joins)
{
    return (of_set + earlier_joins) * 0x9e3779b97f4a7c15 >> (64 - WEFT_GROUP_ID_BITS);
}

} // namespace weft::ofi
