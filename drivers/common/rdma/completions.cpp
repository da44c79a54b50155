// SPDX-License-Identifier: BSD-3-Clause
#include "common/rdma/completions.hpp"

#include <cerrno>

namespace weft::rdma {

Result<CompletionQueue> CompletionQueue::open(const Card &card, std::size_t size)
{
    CompletionQueue opened;
    opened.events.reset(ibv_create_comp_channel(card.context.get()));
    if (!opened.events)
        return card.error("make a completion channel", errno);
    make_nonblocking(opened.events->fd);
    const auto create = [&] {
        return CqPtr(ibv_create_cq(card.context.get(), static_cast<int>(size), nullptr,
                                   opened.events.get(), 0));
    };
    opened.queue = create();
    if (!opened.queue && errno == EOPNOTSUPP) { // The first EFA cards have no interrupts.
        opened.events.reset();
        opened.queue = create();
    }
    if (!opened.queue)
        return card.error("make a completion queue", errno);
    return opened;
}

unsigned CompletionQueue::take_events() const
{
    unsigned count = 0;
    ibv_cq *from = nullptr;
    for (void *ignored = nullptr; ibv_get_cq_event(events.get(), &from, &ignored) == 0;)
        ++count;
    ibv_ack_cq_events(queue.get(), count);
    return count;
}

void CompletionQueue::arm() const
{
    take_events();
    ibv_req_notify_cq(queue.get(), 0);
}

} // namespace weft::rdma
