// SPDX-License-Identifier: BSD-3-Clause
// --vdev=weft_efa0: Amazon's Elastic Fabric Adapter.
#include "common/rdma/driver.hpp"

#include "efa/library.hpp"
#include "efa/transport.hpp"

namespace weft::efa {
namespace {

bool is_efa(ibv_context *card)
{
    efadv_device_attr limits{};
    const Library library;
    return library.query_device && library.query_device(card, &limits, sizeof limits) == 0;
}

constexpr rdma::Kind efa_kind{.cards = {"EFA", is_efa}, .open = Transport::open};

const link::Registration registration(rdma::driver<efa_kind>("efa", 41));

} // namespace
} // namespace weft::efa
