// SPDX-License-Identifier: BSD-3-Clause
#include "ompi/osc/memory.hpp"

#include <cstdlib>

namespace weft::ompi::osc {

Region::Region(void *memory, std::size_t length)
    : extent_{.address = reinterpret_cast<std::uintptr_t>(memory), .length = length}
{
    if (length == 0)
        return;
    const weft_region_options options = {.size = sizeof options,
                                         .memory = memory,
                                         .length = length,
                                         .key = 0,
                                         .flags = WEFT_READ | WEFT_WRITE | WEFT_BY_ADDRESS,
                                         .writes = nullptr};
    if (const Status status = weft_region_open(context.worker, &options, &extent_.key); status < 0)
        throw MpiError{report(status)};
}

Region::~Region()
{
    // The program may free the memory next, so this outwaits a peer that is stopped within a copy.
    while (extent_.length != 0 && weft_region_close(context.worker, extent_.key) == WEFT_ERR_BUSY) {
    }
}

Allocation allocate(std::size_t length)
{
    if (void *pooled = nullptr; weft_buffer_alloc(context.runtime, length, &pooled) == WEFT_OK)
        return {pooled, [](void *buffer) { weft_buffer_free(context.runtime, buffer); }};
    Allocation memory(std::malloc(length), std::free);
    require(memory != nullptr, MPI_ERR_NO_MEM);
    return memory;
}

} // namespace weft::ompi::osc
