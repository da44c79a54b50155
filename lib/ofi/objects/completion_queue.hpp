// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "ofi/info/offer.hpp"
#include "ofi/objects/address_vector.hpp"
#include "ofi/objects/held_completions.hpp"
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
    template <typename Entry>
    ssize_t read(std::span<Entry> entries, fi_addr_t *sources);
    /// The same, if nothing is held and there are no further queues.
    template <typename Entry>
    ssize_t poll(std::span<Entry> entries, fi_addr_t *sources);
    ssize_t read_error(fi_cq_err_entry &entry);
    /// Whether the application has yet to read the failure of an operation to that peer, which has
    /// left Weft's queue.
    bool holds_failure(weft_peer peer) const;
    /// Polls, and moves all that Weft's queue has to `held`. False if it had nothing.
    bool collect() noexcept;
    /// What FI_SOURCE reports for a completion with these flags and that peer.
    fi_addr_t source_of(std::uint32_t flags, weft_peer peer) const;

    Use<Domain> domain;
    weft_cq *queue = nullptr;
    std::vector<weft_cq *>
        extra_cqs; ///< Of contexts that were enabled too late to be bound to that.

    /// Before Weft's own: those from a failure on, and those that the provider made.
    HeldCompletions held;

    /// Completions do not name their endpoint, so those with FI_SOURCE must agree on a vector.
    const AddressVector *senders = nullptr;
    std::size_t endpoints_with_source = 0;

    std::atomic<unsigned> blocked = 0; ///< Threads in fi_cq_sread.
    std::atomic<unsigned> signals = 0;
    WaitObject wait_object;

private:
    template <typename Entry>
    ssize_t read_held(std::span<Entry> entries, fi_addr_t *sources);
    void collect(weft_cq *from) noexcept;
    void add_explanation(fi_cq_err_entry &entry, const weft_completion &failed);
    void hold_oldest();
    bool pass_on_early_releases();

    std::array<char, offer::longest_explanation> explanation_{}; ///< Of the last error entry.
};

} // namespace weft::ofi
