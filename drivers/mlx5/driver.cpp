// SPDX-License-Identifier: BSD-3-Clause
// --vdev=weft_mlx50: ConnectX cards, driven directly.
#include "common/rdma/driver.hpp"

#include "common/rdma/rc_transport.hpp"
#include "mlx5/library.hpp"
#include "mlx5/queues.hpp"

namespace weft::mlx5 {
namespace {

bool is_mlx5(ibv_context *card)
{
    const Library library;
    return library.is_supported && library.is_supported(card->device);
}

constexpr rdma::Kind mlx5_kind{
    .cards = {"mlx5", is_mlx5},
    .open = [](rdma::LinkContext &link_context, const rdma::Config &config) {
        return rdma::RcTransport::open(link_context, config, make_queues);
    }};

const link::Registration registration(rdma::driver<mlx5_kind>("mlx5", 40));

} // namespace
} // namespace weft::mlx5
