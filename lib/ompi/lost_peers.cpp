// SPDX-License-Identifier: BSD-3-Clause
#include "ompi/lost_peers.hpp"

namespace weft::ompi {

void LostPeers::complete(const weft_completion &event)
{
    const auto lock = lock_if_threaded(mutex_);
    const bool is_noted = if_memory_allows([&] {
        if (is_empty())
            events_ = new Events;
        events_.load()->emplace(event.peer, event);
    });
    if (!is_noted)
        report(event);
}

void LostPeers::forget(weft_peer peer)
{
    // The earlier one's event may still be unread.
    progress();
    const auto lock = lock_if_threaded(mutex_);
    if (!is_empty())
        events_.load()->erase(peer);
}

bool LostPeers::refuses(weft_peer peer, std::optional<weft_recv_op> receive)
{
    const auto lock = lock_if_threaded(mutex_);
    const Events &events = *events_;
    const auto event = events.find(peer);
    weft_completion waiting;
    if (event == events.end() ||
        (receive && weft_peek(context.endpoint, &*receive, &waiting) == WEFT_OK))
        return false;
    report(event->second);
    return true;
}

} // namespace weft::ompi
