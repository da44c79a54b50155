// SPDX-License-Identifier: BSD-3-Clause
// The peers whose connection has ended. Weft would connect to them again, but messages may have
// gone missing meanwhile, which MPI does not allow. So calls that name them fail, and at once.
#pragma once

#include "ompi/context.hpp"

#include <atomic>
#include <unordered_map>

namespace weft::ompi {

/// The endpoint's WEFT_PEER_EVENT completions come here.
class LostPeers final : public Operation {
public:
    void complete(const weft_completion &event) override;

    /// These print the cause if they refuse.
    bool refuses_send(weft_peer peer) { return !is_empty() && refuses(peer, std::nullopt); }
    /// What a peer sent before it went can still be received.
    bool refuses_receive(const weft_recv_op &op) { return !is_empty() && refuses(op.peer, op); }

    /// For a new process, which has the handle of any earlier one that had its port.
    void forget(weft_peer peer);
    void clear() { delete events_.exchange(nullptr); }

private:
    using Events = std::unordered_map<weft_peer, weft_completion>;

    bool is_empty() const { return !events_.load(std::memory_order_relaxed); }
    [[gnu::cold, gnu::noinline]] bool refuses(weft_peer peer, std::optional<weft_recv_op> receive);

    std::mutex mutex_;
    /// No destructor frees it, because an exit handler may still call MPI_Finalize.
    std::atomic<Events *> events_ = nullptr;
};

inline constinit LostPeers lost_peers;

} // namespace weft::ompi
