// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "ofi/info/offer.hpp"
#include "ofi/objects/address_vector.hpp"
#include "ofi/objects/wait_object.hpp"

#include <array>

namespace weft::ofi {

class CompletionQueue : public fid_cq, public Used {
public:
    using Handle = fid_cq;
    static fi_ops base_operations;

    static int open(fid_domain *handle, fi_cq_attr *attributes, fid_cq **queue, void *context);
    CompletionQueue(Domain &owner, const fi_cq_attr &attributes);
    ~CompletionQueue();

    int try_wait() { return take_signal() ? -FI_EAGAIN : wait_object.try_wait(); }
    /// True once for each thread that was blocked when the queue was signalled, or else once.
    bool take_signal();

    // The domain is locked for these.
    /// Polls, and gives `reader` the completions.
    void poll(auto &reader);
    /// Polls too.
    bool has_unread();
    ssize_t read_error(fi_cq_err_entry &entry);
    /// Stops reading one of `extra_cqs`, and keeps what that has.
    void drop_extra(weft_cq *extra);
    /// What FI_SOURCE reports for a completion with these flags and that peer.
    fi_addr_t source_of(std::uint32_t flags, weft_peer peer) const;

    Use<Domain> domain;
    weft_cq *queue = nullptr;
    std::vector<weft_cq *>
        extra_cqs; ///< Of contexts that were enabled too late to be bound to that.

    /// Completions do not name their endpoint, so those with FI_SOURCE must agree on a vector.
    const AddressVector *senders = nullptr;
    std::size_t endpoints_with_source = 0;

    std::atomic<unsigned> blocked = 0; ///< Threads in fi_cq_sread.
    std::atomic<unsigned> signals = 0;
    WaitObject wait_object;

private:
    void poll_in_turn(auto &reader);
    void add_explanation(fi_cq_err_entry &entry, const weft_completion &failed);

    std::size_t turn_ = 0;
    std::array<char, offer::longest_explanation> explanation_{}; ///< Of the last error entry.
};

} // namespace weft::ofi
