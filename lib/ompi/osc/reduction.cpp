// SPDX-License-Identifier: BSD-3-Clause
#include "ompi/osc/reduction.hpp"

#include <opal/datatype/opal_datatype_internal.h>

#include <algorithm>
#include <bit>

namespace weft::ompi::osc {
namespace {

enum Family : unsigned { integers = 1, reals = 2, complexes = 4, pairs = 8 };

struct Operator {
    ompi_op_t *mpi;
    unsigned families;
    weft_operator atomic = {}; ///< No pair is updated by an atomic.
};

const Operator operators[] = {
    {MPI_SUM, integers | reals | complexes, WEFT_OP_SUM},
    {MPI_REPLACE, integers | reals | complexes | pairs, WEFT_OP_STORE},
    {MPI_NO_OP, integers | reals | complexes | pairs, WEFT_OP_LOAD},
    {MPI_PROD, integers | reals | complexes, WEFT_OP_PRODUCT},
    {MPI_MIN, integers | reals, WEFT_OP_MIN},
    {MPI_MAX, integers | reals, WEFT_OP_MAX},
    {MPI_LAND, integers, WEFT_OP_LOGICAL_AND},
    {MPI_LOR, integers, WEFT_OP_LOGICAL_OR},
    {MPI_LXOR, integers, WEFT_OP_LOGICAL_XOR},
    {MPI_BAND, integers, WEFT_OP_AND},
    {MPI_BOR, integers, WEFT_OP_OR},
    {MPI_BXOR, integers, WEFT_OP_XOR},
    {MPI_MINLOC, pairs},
    {MPI_MAXLOC, pairs},
};

/// An OPAL_DATATYPE_ number. For a pair, that of one member.
int basic_type(const ompi_datatype_t &element) { return std::countr_zero(element.super.bdt_used); }

Family family_of(const ompi_datatype_t &element)
{
    if (element.super.size != opal_datatype_basicDatatypes[basic_type(element)]->size)
        return pairs;
    switch (element.super.flags & OMPI_DATATYPE_FLAG_DATA_TYPE) {
    case OMPI_DATATYPE_FLAG_DATA_FLOAT:
        return reals;
    case OMPI_DATATYPE_FLAG_DATA_COMPLEX:
        return complexes;
    default:
        return integers;
    }
}

std::optional<weft_type> lock_free_type(int basic)
{
    switch (basic) {
        // clang-format off
    case OPAL_DATATYPE_INT1:   return WEFT_INT8;
    case OPAL_DATATYPE_INT2:   return WEFT_INT16;
    case OPAL_DATATYPE_INT4:   return WEFT_INT32;
    case OPAL_DATATYPE_LONG:
    case OPAL_DATATYPE_INT8:   return WEFT_INT64;
    case OPAL_DATATYPE_BOOL:
    case OPAL_DATATYPE_UINT1:  return WEFT_UINT8;
    case OPAL_DATATYPE_UINT2:  return WEFT_UINT16;
    case OPAL_DATATYPE_UINT4:  return WEFT_UINT32;
    case OPAL_DATATYPE_UNSIGNED_LONG:
    case OPAL_DATATYPE_UINT8:  return WEFT_UINT64;
    case OPAL_DATATYPE_FLOAT4: return WEFT_FLOAT;
    case OPAL_DATATYPE_FLOAT8: return WEFT_DOUBLE;
    default:                   return {};
        // clang-format on
    }
}

} // namespace

Reduction::Reduction(ompi_op_t *mpi_op, ompi_datatype_t *type)
    : op(mpi_op), element(ompi_datatype_get_single_predefined_type_from_args(type))
{
    // Open MPI lets MPI_REPLACE and MPI_NO_OP have a mixed type.
    if (!element)
        element = MPI_BYTE;
    // It does not check the operator of MPI_Fetch_and_op.
    const Family family = family_of(*element);
    const Operator *found = std::ranges::find(operators, op, &Operator::mpi);
    require(found != std::end(operators) && (found->families & family) != 0, MPI_ERR_OP);
    atomic_op = found->atomic;
    if (family != pairs)
        atomic_type = lock_free_type(basic_type(*element));
}

// MPI_Reduce_local needs aligned arrays, in which pairs have their padding.
void Reduction::apply(const std::byte *operands, std::span<std::byte> values) const
{
    constexpr std::size_t most = 64, widest = 32;
    alignas(widest) std::byte left[most * widest], right[most * widest];
    const std::size_t size = element->super.size;
    for (std::size_t offset = 0; offset < values.size(); offset += most * size) {
        const int count = static_cast<int>(std::min(most, (values.size() - offset) / size));
        const int bytes = count * static_cast<int>(size);
        check(ompi_datatype_sndrcv(operands + offset, bytes, MPI_PACKED, left, count, element));
        check(ompi_datatype_sndrcv(&values[offset], bytes, MPI_PACKED, right, count, element));
        check(PMPI_Reduce_local(left, right, count, element, op));
        check(ompi_datatype_sndrcv(right, count, element, &values[offset], bytes, MPI_PACKED));
    }
}

} // namespace weft::ompi::osc
