// SPDX-License-Identifier: BSD-3-Clause
// A group's peers by rank, and each one's rank in logarithmic time.
#pragma once

#include "coll/call.hpp"
#include "runtime/peer_id.hpp"

#include <algorithm>
#include <numeric>
#include <optional>
#include <span>
#include <vector>

namespace weft::coll {

class MemberList {
public:
    explicit MemberList(std::vector<PeerId> by_rank)
        : peers_(std::move(by_rank)), ranks_(peers_.size())
    {
        std::iota(ranks_.begin(), ranks_.end(), Rank{0});
        std::ranges::sort(ranks_, {}, PeerOf{peers_});
    }

    PeerId operator[](Rank rank) const { return peers_[rank]; }
    std::span<const PeerId> peers() const { return peers_; }
    Rank size() const { return static_cast<Rank>(peers_.size()); }

    std::optional<Rank> find(PeerId peer) const
    {
        const auto found = std::ranges::equal_range(ranks_, peer, {}, PeerOf{peers_});
        return found.empty() ? std::nullopt : std::optional(found.front());
    }

    std::optional<PeerId> find_repeated() const
    {
        const auto twice = std::ranges::adjacent_find(ranks_, {}, PeerOf{peers_});
        return twice == ranks_.end() ? std::nullopt : std::optional(peers_[*twice]);
    }

private:
    struct PeerOf {
        PeerId operator()(Rank rank) const { return peers[rank]; }

        std::span<const PeerId> peers;
    };

    std::vector<PeerId> peers_;
    std::vector<Rank> ranks_; ///< Sorted by their peers.
};

} // namespace weft::coll
