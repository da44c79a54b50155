// SPDX-License-Identifier: BSD-3-Clause
// The peers whose connection has ended. Weft would connect to them again, but messages may have
// gone missing meanwhile, which MPI does not allow. So calls that name them fail, and at once.
//
// A process of another job may also finalize while this one goes on. It then sends a last message,
// the only untagged one, with its name as the data. Nonblocking receives and probes that name such
// a peer do not fail: they find no message.
#pragma once

#include "ompi/context.hpp"

#include <atomic>
#include <unordered_map>

namespace weft::ompi {

/// No communicator has this context id.
inline void match_nothing(weft_recv_op &op)
{
    op.peer = WEFT_ANY_PEER;
    op.tag = UINT64_MAX;
    op.ignore = 0;
}

/// Sends the last message to each connected peer. True if nothing of the program's is under way any
/// more, so that closing can lose only those messages.
bool announce_finalize();

/// The endpoint's WEFT_PEER_EVENT completions come here.
class LostPeers final : public Operation {
public:
    void complete(const weft_completion &event) override;

    /// These print the cause if they refuse.
    bool refuses_send(weft_peer peer) { return !is_empty() && is_lost(peer) && refuse(peer); }
    /// What a peer sent before it went can still be received. This may change `op` to match
    /// nothing.
    bool refuses_receive(weft_recv_op &op, bool is_blocking)
    {
        if (is_empty() || !is_lost(op.peer) || has_left_message(op)) [[likely]]
            return false;
        if (is_blocking || !has_finalized(op.peer))
            return refuse(op.peer);
        match_nothing(op);
        return false;
    }

    [[gnu::cold, gnu::noinline]] bool has_finalized(weft_peer peer);

    /// For a new process, which has the handle of any earlier one that had its port.
    void forget(weft_peer peer, opal_process_name_t name);
    void clear() { delete records_.exchange(nullptr); }

private:
    struct Records {
        std::unordered_map<weft_peer, weft_completion> events;
        std::unordered_map<weft_peer, std::uint64_t> finalized; ///< With the process's name.
    };

    bool is_empty() const { return !records_.load(std::memory_order_relaxed); }
    [[gnu::cold, gnu::noinline]] bool is_lost(weft_peer peer);
    [[gnu::cold, gnu::noinline]] static bool has_left_message(weft_recv_op op);
    /// Prints the cause, and returns true.
    [[gnu::cold, gnu::noinline]] bool refuse(weft_peer peer);

    // These need the mutex.
    Records &records();
    void read_last_messages();

    std::mutex mutex_;
    /// No destructor frees it, because an exit handler may still call MPI_Finalize.
    std::atomic<Records *> records_ = nullptr;
};

inline constinit LostPeers lost_peers;

} // namespace weft::ompi
