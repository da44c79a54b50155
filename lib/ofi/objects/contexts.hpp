// SPDX-License-Identifier: BSD-3-Clause
// Scalable endpoints and shared contexts. A scalable endpoint has one endpoint of Weft's for each
// index, with that index's transmit and receive context. Its name is that of index 0.
#pragma once

#include "ofi/objects/endpoint.hpp"

namespace weft::ofi {

int open_scalable_endpoint(fid_domain *handle, fi_info *info, fid_ep **endpoint, void *context);
int open_shared_receive(fid_domain *domain, fi_rx_attr *attributes, fid_ep **shared, void *context);

/// A domain's endpoints share its worker's queues in any case, so it only holds their flags.
struct SharedTransmit : fid_stx, Used {
    using Handle = fid_stx;
    static fi_ops base_operations;

    static int open(fid_domain *domain, fi_tx_attr *attributes, fid_stx **shared, void *context);
    SharedTransmit(Domain &owner, const fi_tx_attr *attributes);

    Use<Domain> domain;
    std::optional<std::uint64_t> op_flags;
};

} // namespace weft::ofi
