// SPDX-License-Identifier: BSD-3-Clause
// A worker's link on a card. It meets its peers on the worker's UDP port: that settles the job key,
// crossed connects and restarts, shows whether a peer is alive, and is there to fall back to.
// doc/rdma.md explains.
#pragma once

#include "common/rdma/transport.hpp"

namespace weft::rdma {

using OpenTransport = Result<std::unique_ptr<Transport>> (*)(LinkContext &link_context,
                                                             const Config &config);

Result<std::unique_ptr<link::Link>> open_link(Card card, OpenTransport open_transport,
                                              const Config &config, const link::Setup &setup);

} // namespace weft::rdma
