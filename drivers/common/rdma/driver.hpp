// SPDX-License-Identifier: BSD-3-Clause
// Makes a driver from a kind of card and its queues.
#pragma once

#include "common/rdma/link.hpp"

namespace weft::rdma {

struct Kind {
    CardKind cards;
    OpenTransport open;
    /// It also refuses the values of common keys that such a card cannot honour.
    void (*read_own_keys)(Devargs &, Config &);
};

std::unique_ptr<link::Device> configure(const Kind &kind, Devargs &args);

template <const Kind &kind>
constexpr link::Driver driver(std::string_view name, int rank)
{
    return {.name = name,
            .by_default = link::Driver::Default::for_other_hosts,
            .rank = rank,
            .thresholds = {.eager_limit = std::size_t{8} << 10,
                           .rendezvous_from = std::size_t{64} << 10,
                           .grant_window = std::size_t{4} << 20},
            .configure = [](Devargs &args) { return configure(kind, args); },
            .bootstrap = "udp"};
}

} // namespace weft::rdma
