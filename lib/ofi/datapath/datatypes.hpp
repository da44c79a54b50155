// SPDX-License-Identifier: BSD-3-Clause
// Weft's types and operators, by libfabric's.
#pragma once

#include <weft/weft.h>

#include <rdma/fi_domain.h>

#include <array>

namespace weft::ofi {

// In libfabric's order. Its operator after FI_MSWAP is FI_DIFF, from 2.0 on.
inline constexpr std::array types = {
    WEFT_INT8,          WEFT_UINT8,
    WEFT_INT16,         WEFT_UINT16,
    WEFT_INT32,         WEFT_UINT32,
    WEFT_INT64,         WEFT_UINT64,
    WEFT_FLOAT,         WEFT_DOUBLE,
    WEFT_FLOAT_COMPLEX, WEFT_DOUBLE_COMPLEX,
    WEFT_LONG_DOUBLE,   WEFT_LONG_DOUBLE_COMPLEX,
    WEFT_INT128,        WEFT_UINT128,
};
inline constexpr std::array operators = {
    WEFT_OP_MIN,         WEFT_OP_MAX,         WEFT_OP_SUM,         WEFT_OP_PRODUCT,
    WEFT_OP_LOGICAL_OR,  WEFT_OP_LOGICAL_AND, WEFT_OP_OR,          WEFT_OP_AND,
    WEFT_OP_LOGICAL_XOR, WEFT_OP_XOR,         WEFT_OP_LOAD,        WEFT_OP_STORE,
    WEFT_OP_SWAP_IF_EQ,  WEFT_OP_SWAP_IF_NE,  WEFT_OP_SWAP_IF_LE,  WEFT_OP_SWAP_IF_LT,
    WEFT_OP_SWAP_IF_GE,  WEFT_OP_SWAP_IF_GT,  WEFT_OP_MASKED_SWAP, WEFT_OP_DIFFERENCE,
};
static_assert(types[FI_UINT128] == WEFT_UINT128 && operators[FI_MSWAP] == WEFT_OP_MASKED_SWAP);

} // namespace weft::ofi
