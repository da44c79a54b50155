// SPDX-License-Identifier: BSD-3-Clause
// The set-up calls of libmlx5.
#pragma once

#include "common/rdma/handles.hpp"

#include <infiniband/mlx5dv.h>

namespace weft::mlx5 {

/// All three are there, or `is_supported` is null: it is the newest.
struct Library {
    Library()
    {
        const char *file = "libmlx5.so.1";
        rdma::load_symbol(file, init_obj, "mlx5dv_init_obj", "MLX5_1.2");
        rdma::load_symbol(file, create_qp, "mlx5dv_create_qp", "MLX5_1.3");
        rdma::load_symbol(file, is_supported, "mlx5dv_is_supported", "MLX5_1.8");
    }

    decltype(&mlx5dv_init_obj) init_obj;
    decltype(&mlx5dv_create_qp) create_qp;
    decltype(&mlx5dv_is_supported) is_supported;
};

} // namespace weft::mlx5
