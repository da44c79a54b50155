// SPDX-License-Identifier: BSD-3-Clause
#include "memory.hpp"

#include "text.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

namespace testpmd {
namespace {

/// The kernel would grant more, and then kill us.
std::size_t memory_allowance(std::size_t processes)
{
    return static_cast<std::size_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE)) / 3 * 2 /
           processes;
}

} // namespace

void Memory::Unmap::operator()(void *pages) const { munmap(pages, length); }

weft::Result<Memory> Memory::allocate(weft::Runtime &runtime, std::size_t length, bool pool,
                                      std::size_t processes)
{
    if (length > memory_allowance(processes))
        return invalid("the buffers would take {} bytes, over this process's share of the host's "
                       "memory; lower --size",
                       amount_text(length));

    length = std::max(length, page_size);
    Memory memory;
    if (pool) {
        weft::Buffer buffer = WEFT_TRY(runtime.allocate(length));
        memory.bytes_ = buffer.bytes();
        memory.owner_ = std::move(buffer);
    } else {
        // No MADV_HUGEPAGE: ucx_perftest's buffers lie on small pages too.
        void *const pages =
            mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (pages == MAP_FAILED) {
            weft::Error error = system_error("map " + amount_text(length) + " bytes of buffers");
            error.message += "; lower --size";
            return error;
        }
        memory.bytes_ = {static_cast<std::byte *>(pages), length};
        memory.owner_ = Pages(pages, Unmap{length});
    }
    std::memset(memory.bytes_.data(), 0xff, length);
    return memory;
}

} // namespace testpmd
