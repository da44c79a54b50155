// SPDX-License-Identifier: BSD-3-Clause
#include "net/send_queue.hpp"

namespace weft::net {

std::size_t SendQueue::select(std::span<Buffer *> batch)
{
    std::size_t count = 0;
    for (BufferQueue *queue : {&lost_, &fresh_}) {
        for (Buffer &packet : *queue) {
            if (count == batch.size() ||
                packet.sequence - static_cast<std::uint32_t>(acked_) >= wire::sequence_window)
                return count;
            batch[count++] = &packet;
        }
    }
    return count;
}

void SendQueue::free(Buffer &packet)
{
    borrowed_ -= packet.borrowed.empty() ? 0U : 1U;
    BufferQueue::remove(packet);
    unacked_.remove(packet);
    buffers_.give_back(packet);
}

bool SendQueue::copy_borrowed()
{
    for (Buffer &packet : unacked_) {
        if (packet.borrowed.empty())
            continue;
        Buffer *copy = buffers_.over_budget() ? nullptr : buffers_.take(packet.payload_size());
        if (!copy)
            return false;
        const std::uint8_t size_class = copy->size_class;
        *copy = packet;
        copy->size_class = size_class;
        copy->length = static_cast<std::uint16_t>(packet.payload_size());
        wire::Writer(copy->data())
            .put_bytes(packet.bytes())
            .put_bytes(std::exchange(copy->borrowed, {}));
        // These only link it to the old packet's neighbours, so any list of each kind will do.
        unacked_.insert_after(&packet, *copy);
        fresh_.insert_after(&packet, *copy);
        free(packet);
    }
    return true;
}

void SendQueue::clear()
{
    for (Buffer &packet : unacked_)
        free(packet);
}

} // namespace weft::net
