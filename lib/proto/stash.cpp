// SPDX-License-Identifier: BSD-3-Clause
#include "proto/stash.hpp"

namespace weft::proto {

bool Stash::reserve(Pool &chunks, std::size_t length)
{
    reserved_ = static_cast<std::uint32_t>(length);
    if (length <= inline_capacity)
        return true;
    chain_.first = nullptr;
    for (std::size_t room = 0; room < length; room += Chunk::capacity) {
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

void Stash::release(Pool &chunks)
{
    if (reserved_ > inline_capacity)
        for (Chunk *chunk = chain_.first; chunk;)
            chunks.give_back(std::exchange(chunk, chunk->next));
    reserved_ = filled_ = 0;
}

void Stash::append(Bytes bytes)
{
    if (reserved_ <= inline_capacity) {
        copy_bytes(here_.data() + filled_, bytes.data(), bytes.size());
        filled_ += static_cast<std::uint32_t>(bytes.size());
        return;
    }
    while (!bytes.empty()) {
        const std::size_t used = filled_ % Chunk::capacity;
        const std::size_t taken = std::min(bytes.size(), Chunk::capacity - used);
        copy_bytes(&chain_.filling->bytes[used], bytes.data(), taken);
        bytes = bytes.subspan(taken);
        filled_ += static_cast<std::uint32_t>(taken);
        if (used + taken == Chunk::capacity)
            chain_.filling = chain_.filling->next;
    }
}

} // namespace weft::proto
