// SPDX-License-Identifier: BSD-3-Clause
#include "proto/bounce_buffer.hpp"

namespace weft::proto {

bool BounceBuffer::reserve_chain(Pool &chunks)
{
    chain_.first = nullptr;
    for (std::size_t room = 0; room < reserved_; room += Chunk::capacity) {
        void *block = chunks.take();
        if (!block) {
            release(chunks);
            return false;
        }
        auto *chunk = new (block) Chunk;
        chunk->next = std::exchange(chain_.first, chunk);
    }
    chain_.filling = chain_.first;
    return true;
}

void BounceBuffer::release_chain(Pool &chunks) const
{
    for (Chunk *chunk = chain_.first; chunk;)
        chunks.give_back(std::exchange(chunk, chunk->next));
}

void BounceBuffer::append_to_chain(Bytes bytes)
{
    while (!bytes.empty()) {
        const std::size_t used = filled_ % Chunk::capacity;
        std::size_t taken = std::min(bytes.size(), Chunk::capacity - used);
        asm("" : "+r"(taken)); // Knowing the bound, g++ would use `rep movsq`, which is slow here.
        chain_.filling->prefetch_next();
        copy_bytes(&chain_.filling->bytes[used], bytes.data(), taken);
        bytes = bytes.subspan(taken);
        filled_ += static_cast<std::uint32_t>(taken);
        if (used + taken == Chunk::capacity)
            chain_.filling = chain_.filling->next;
    }
}

} // namespace weft::proto
