// SPDX-License-Identifier: BSD-3-Clause
// --vdev=weft_verbs0: any InfiniBand or RoCE card, through libibverbs.
#include "common/rdma/driver.hpp"

#include "common/rdma/rc_transport.hpp"
#include "verbs/queues.hpp"

namespace weft::verbs {
namespace {

constexpr rdma::Kind verbs_kind{
    .cards = {"InfiniBand or RoCE",
              [](ibv_context *card) { return card->device->transport_type == IBV_TRANSPORT_IB; }},
    .open = [](rdma::LinkContext &link_context, const rdma::Config &config) {
        return rdma::RcTransport::open(link_context, config, make_queues);
    }};

const link::Registration registration(rdma::driver<verbs_kind>("verbs", 42));

} // namespace
} // namespace weft::verbs
