// SPDX-License-Identifier: BSD-3-Clause
// What the channels of one link share.
#pragma once

#include "common/rdma/buffers.hpp"
#include "common/rdma/copy.hpp"
#include "link/driver.hpp"
#include "runtime/pool.hpp"

namespace weft::rdma {

struct HasNotices;
struct Waiting;
struct Ending;

struct LinkContext {
    LinkContext(Card opened, const Config &config, const link::Setup &given)
        : setup(given), card(std::move(opened)), registry(card, given.shared_pool, config.cache),
          buffers(card, registry, given.placement),
          records(std::max(sizeof(Copy), sizeof(ExposedSendBuffer)), given.placement)
    {
    }

    const link::Setup &setup;
    Card card;
    RegistrationCache registry;
    Buffers buffers;
    Pool records; ///< Copies and exposed send buffers.

    // An idle channel is on none of these lists, and so costs a poll nothing.
    List<Channel, HasNotices>
        with_notices;               ///< Has something to do when its bootstrap link lets it.
    List<Channel, Waiting> waiting; ///< Has work that the card is yet to be given.
    List<Channel, Ending> failing;  ///< The worker is yet to be told.
    List<Channel, Ending> released; ///< To be destroyed.

    /// Goes up when all that the card had reported by the last time has been returned.
    std::uint64_t cq_drains = 0;
    /// An answer may come on the bootstrap link soon, so it is worth a system call at each poll.
    bool expects_notice = false;
    /// The card, or a queue that all share, has failed for good.
    bool is_dead = false;
};

} // namespace weft::rdma
