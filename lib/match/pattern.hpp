// SPDX-License-Identifier: BSD-3-Clause
// What a message says about itself, and what a receive asks for.
#pragma once

#include "match/key_index.hpp"
#include "runtime/peer_id.hpp"

#include <cstdint>

namespace weft::match {

struct Envelope {
    std::uint64_t tag;
    PeerId source;
};

/// Which parts of an envelope a receive looks at. Receives of one mask can share a hash table.
struct MatchMask {
    std::uint64_t ignore = 0;
    bool any_source = false;

    Key key(const Envelope &envelope) const
    {
        return {envelope.tag & ~ignore, any_source ? 0 : static_cast<weft_peer>(envelope.source)};
    }

    bool operator==(const MatchMask &) const = default;
};

struct Pattern {
    Envelope wanted;
    std::uint64_t ignore;

    MatchMask shape() const { return {ignore, wanted.source == PeerId::any}; }
    Key key() const { return shape().key(wanted); }

    bool matches(const Envelope &envelope) const
    {
        return ((envelope.tag ^ wanted.tag) & ~ignore) == 0 &&
               (wanted.source == PeerId::any || wanted.source == envelope.source);
    }
};

} // namespace weft::match
