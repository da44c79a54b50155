// SPDX-License-Identifier: BSD-3-Clause
#include "runtime/job_ring.hpp"

#include "runtime/text.hpp"

#include <rte_ring.h>

namespace weft {

Result<RawRing> RawRing::create(unsigned slots, unsigned job_size, Placement placement)
{
    const ssize_t length = rte_ring_get_memsize_elem(job_size, slots);
    if (length < 0)
        return system_error("size a ring", static_cast<int>(-length));
    Result<Mapping> memory = Mapping::anonymous(static_cast<std::size_t>(length), placement);
    if (!memory)
        return memory.error();
    RawRing created(std::move(*memory), job_size);
    if (const int code =
            rte_ring_init(created.ring(), "weft_stage", slots, RING_F_SP_ENQ | RING_F_SC_DEQ))
        return system_error("set up a ring", -code);
    return created;
}

bool RawRing::push(const void *job)
{
    return rte_ring_sp_enqueue_bulk_elem(ring(), job, job_size_, 1, nullptr) == 1;
}

unsigned RawRing::pop(void *jobs, unsigned most)
{
    return rte_ring_sc_dequeue_burst_elem(ring(), jobs, job_size_, most, nullptr);
}

} // namespace weft
