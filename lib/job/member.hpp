// SPDX-License-Identifier: BSD-3-Clause
// The endpoint and the group that weft_job_join returns, while they are being set up.
#pragma once

#include "job/environment.hpp"
#include "job/handles.hpp"
#include "job/waiter.hpp"

#include <vector>

namespace weft::job {

/// The ranks' addresses travel down a binomial tree, whose edges the collectives use too.
std::uint32_t parent_of(std::uint32_t rank);

class Member {
public:
    Member(weft_runtime *runtime, const weft_job_options &options, const Waiter &waiter)
        : runtime_(runtime), options_(options), waiter_(waiter)
    {
    }

    Member(const Member &) = delete;
    Member &operator=(const Member &) = delete;
    ~Member();

    /// The worker takes `launchers_key` if the runtime has no job key.
    Result<> open(Place place, bool is_one_host, std::span<const std::byte> launchers_key = {});
    weft_address address() const;

    /// All ranks' addresses. Fill it in, or have it from receive_addresses().
    std::vector<weft_address> &addresses() { return addresses_; }
    Result<> receive_addresses(const weft_address &parent);
    /// To this rank's children in the tree.
    Result<> send_addresses();

    /// Waits until all ranks have opened the group, and then hands everything to the caller.
    Result<weft_job> finish();

private:
    /// For the one operation whose post has just returned. `purpose` says what it is for.
    Result<weft_completion> complete(Status posted, weft_cq *queue, std::string_view purpose);
    /// Among the ranks that this one waits for, once the group is open.
    std::optional<std::size_t> find_silent_rank() const;
    bool is_all_acknowledged() const;
    Result<> await_acknowledgements() const;

    weft_runtime *runtime_;
    const weft_job_options &options_;
    const Waiter &waiter_;
    Place place_;
    std::vector<weft_peer> peers_; ///< By rank.
    // These are closed from the last to the first.
    std::vector<weft_address> addresses_;
    Owned<weft_worker, weft_worker_close> worker_;
    Owned<weft_cq, weft_cq_close> barrier_queue_;
    Owned<weft_endpoint, weft_endpoint_close> endpoint_;
    Owned<weft_group, weft_group_close> group_;
};

} // namespace weft::job
