// SPDX-License-Identifier: BSD-3-Clause
// What the channels of one link share.
#pragma once

#include "common/rdma/buffers.hpp"
#include "common/rdma/copy.hpp"
#include "common/rdma/exposed_buffer.hpp"
#include "link/driver.hpp"
#include "runtime/pool.hpp"

namespace weft::rdma {

struct HasNotices;
struct Waiting;
struct Ending;

struct LinkContext {
    LinkContext(std::vector<Card> cards, const Config &chosen, const link::Setup &given)
        : setup(given), config(chosen), rails(make_rails(std::move(cards), given, chosen)),
          card(rails.front().card), registry(rails.front().registry),
          buffers(card, registry, given.placement),
          records(std::max({sizeof(Copy), sizeof(StripedCopy), sizeof(ExposedSendBuffer)}),
                  given.placement)
    {
    }

    bool is_dead() const { return rails.front().is_dead; }

    const link::Setup &setup;
    const Config &config;
    std::deque<Rail> rails;
    const Card &card; ///< The first rail's, which carries all packets.
    RegistrationCache &registry;
    Buffers buffers;
    Pool records; ///< Copies and exposed send buffers.

    // An idle channel is on none of these lists, and so costs a poll nothing.
    List<Channel, HasNotices> with_notices; ///< Waits for its bootstrap link.
    List<Channel, Waiting> waiting;         ///< Has work that the card is yet to be given.
    List<Channel, Ending> failing;          ///< The worker is yet to be told.
    List<Channel, Ending> released;         ///< To be destroyed.

    /// Goes up when all that the card had reported by the last time has been returned.
    std::uint64_t cq_drains = 0;
    /// An answer may come on the bootstrap link soon, so it is worth a system call at each poll.
    bool expects_notice = false;
};

} // namespace weft::rdma
