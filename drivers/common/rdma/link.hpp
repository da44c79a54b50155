// SPDX-License-Identifier: BSD-3-Clause
// A worker's link on a card. It meets its peers on the worker's UDP port: that settles the job key,
// crossed connects and restarts, shows whether a peer is alive, and is there to fall back to.
// doc/rdma.md explains.
#pragma once

#include "common/rdma/transport.hpp"

namespace weft::rdma {

using OpenTransport = Result<std::unique_ptr<Transport>> (*)(LinkContext &);

/// The first of the `cards` carries all packets. `config` outlives the link.
Result<std::unique_ptr<link::Link>> open_link(std::vector<Card> cards, const Config &config,
                                              const link::Setup &setup,
                                              OpenTransport open_transport);

} // namespace weft::rdma
