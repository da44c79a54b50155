// SPDX-License-Identifier: BSD-3-Clause
// One of a link's cards, with the memory that it knows.
#pragma once

#include "common/rdma/registry.hpp"
#include "common/rdma/windows.hpp"

#include <deque>

namespace weft::rdma {

struct Rail {
    Rail(Card opened, const link::Setup &setup, const Config &config)
        : card(std::move(opened)), windows(Windows::open(card)),
          registry(card, setup, config, windows != nullptr)
    {
    }

    Card card;
    std::unique_ptr<Windows> windows; ///< Null if the card has none.
    RegistrationCache registry;
    bool is_dead = false; ///< The card, or a queue that all its peers share, has failed for good.
};

inline std::deque<Rail> make_rails(std::vector<Card> cards, const link::Setup &setup,
                                   const Config &config)
{
    std::deque<Rail> rails;
    for (Card &card : cards)
        rails.emplace_back(std::move(card), setup, config);
    return rails;
}

} // namespace weft::rdma
