// SPDX-License-Identifier: BSD-3-Clause
// Weft's failures as MPI's.
#include "ompi/context.hpp"

#include <atomic>
#include <cstdio>

namespace weft::ompi {
namespace {

int error_class(Status status)
{
    switch (status) {
    case WEFT_ERR_TRUNCATED:
        return MPI_ERR_TRUNCATE;
    case WEFT_ERR_RESOURCE:
        return MPI_ERR_NO_MEM;
    case WEFT_ERR_INVALID:
    case WEFT_ERR_LIMIT:
    case WEFT_ERR_ALIGNMENT:
        return MPI_ERR_ARG;
    case WEFT_ERR_KEY:
    case WEFT_ERR_RANGE:
    case WEFT_ERR_RIGHTS:
        return MPI_ERR_RMA_RANGE;
    default:
        return MPI_ERR_OTHER;
    }
}

/// One dead rank may fail thousands of operations.
bool is_first(Status status)
{
    static std::atomic<std::uint64_t> seen;
    const std::uint64_t bit = std::uint64_t{1} << -status;
    return (seen.fetch_or(bit) & bit) == 0;
}

} // namespace

int report(Status status, std::string_view line)
{
    if (is_first(status))
        std::fprintf(stderr, "mca_pml_weft: rank %u: %.*s\n", own_name().vpid,
                     static_cast<int>(line.size()), line.data());
    return error_class(status);
}

int report(Status refusal) { return report(refusal, weft_last_error()); }

int report(const weft_completion &failed)
{
    return report(failed.status, weft_explain(context.runtime, &failed));
}

} // namespace weft::ompi
