// SPDX-License-Identifier: BSD-3-Clause
#include "runtime/job_ring.hpp"

#include "runtime/text.hpp"

#include <sys/types.h>

// DPDK 24.11's header declares it outside `extern "C"`.
extern "C" ssize_t rte_ring_get_memsize_elem(unsigned esize, unsigned count);

#include <rte_ring.h>

// DPDK orders a ring with barriers that ThreadSanitizer cannot see, so it is told instead.
#ifdef __SANITIZE_THREAD__
#include <sanitizer/tsan_interface.h>
#else
#define __tsan_acquire(address) // NOLINT(bugprone-reserved-identifier)
#define __tsan_release(address) // NOLINT(bugprone-reserved-identifier)
#endif

namespace weft {

Result<RawRing> RawRing::create(unsigned slots, unsigned job_size, Placement placement,
                                Producers producers)
{
    const ssize_t length = rte_ring_get_memsize_elem(job_size, slots);
    if (length < 0)
        return system_error("size a ring", static_cast<int>(-length));
    Mapping memory = WEFT_TRY(Mapping::anonymous(static_cast<std::size_t>(length), placement));
    RawRing created(std::move(memory), job_size);
    // In this mode a producer that loses its core does not hold the others up at once.
    const unsigned enqueue = producers == Producers::many ? RING_F_MP_RTS_ENQ : RING_F_SP_ENQ;
    if (const int code = rte_ring_init(created.ring(), "weft_jobs", slots, enqueue | RING_F_SC_DEQ))
        return system_error("set up a ring", -code);
    return created;
}

[[gnu::no_sanitize_thread]] bool RawRing::push(const void *jobs, unsigned count)
{
    __tsan_release(ring());
    return rte_ring_enqueue_bulk_elem(ring(), jobs, job_size_, count, nullptr) == count;
}

[[gnu::no_sanitize_thread]] unsigned RawRing::pop(void *jobs, unsigned most)
{
    const unsigned count = rte_ring_sc_dequeue_burst_elem(ring(), jobs, job_size_, most, nullptr);
    __tsan_acquire(ring());
    return count;
}

[[gnu::no_sanitize_thread]] bool RawRing::empty() const
{
    return ring()->prod.tail == ring()->cons.tail;
}

} // namespace weft
