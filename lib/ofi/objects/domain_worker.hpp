// SPDX-License-Identifier: BSD-3-Clause
// One of a domain's workers. A worker has one port, one job key and one set of links, so an
// endpoint that wants others than the first worker's gets another. The domain is locked for all.
#pragma once

#include "ofi/objects/object.hpp"

#include <map>
#include <optional>
#include <set>

namespace weft::ofi {

struct WorkerChoice {
    std::string listen; ///< As it was asked for, so its port may be 0.
    std::string auth_key;
    bool is_network_only = false;
};

class DomainWorker {
public:
    /// Throws if it cannot be opened.
    DomainWorker(weft_runtime *runtime, WorkerChoice wanted);
    DomainWorker(const DomainWorker &) = delete;
    DomainWorker &operator=(const DomainWorker &) = delete;
    ~DomainWorker() { weft_worker_close(handle); }

    bool suits(const WorkerChoice &wanted) const;
    weft_address address(std::uint32_t number) const;

    struct Number {
        std::uint32_t first;
        bool exact; ///< Or else the lowest from there that is neither in use nor reserved.
    };
    /// It sets the options' size, worker and number.
    int open_endpoint(weft_endpoint_options options, Number number, weft_endpoint *&opened);

    // An endpoint that has a name before it opens reserves its number. That also reserves the
    // numbers that are a multiple of offer::context_stride away, for its contexts.

    bool is_free(std::uint32_t number) const;
    /// The highest below offer::context_stride. But a worker's first endpoint gets number 0, which
    /// is the one that a node and a service resolve to.
    std::optional<std::uint32_t> free_number() const;
    void reserve(std::uint32_t number);
    void release(std::uint32_t number);

    const WorkerChoice choice;
    weft_worker *handle = nullptr;
    bool has_all_regions = false;

private:
    weft_runtime *runtime_;
    std::set<std::uint32_t> reserved_;
    bool has_had_endpoint_ = false;
};

/// Weft's queues or counters behind one of libfabric's: one on each worker that uses it.
template <typename Handle, auto open, auto close>
class PerWorker {
public:
    /// Throws if it cannot be opened.
    Handle *on(weft_worker *worker)
    {
        if (const auto known = opened_.find(worker); known != opened_.end())
            return known->second.get();
        Handle *handle = nullptr;
        throw_if_failed(open(worker, &handle));
        opened_.emplace(worker, Owned(handle));
        return handle;
    }

    bool is_on(weft_worker *worker) const { return opened_.contains(worker); }

    void for_each(auto &&visit) const
    {
        for (const auto &[worker, handle] : opened_)
            visit(handle.get());
    }

private:
    struct Close {
        void operator()(Handle *handle) const { close(handle); }
    };
    using Owned = std::unique_ptr<Handle, Close>;

    std::map<weft_worker *, Owned> opened_;
};

using QueuePerWorker = PerWorker<weft_cq, weft_cq_open, weft_cq_close>;

} // namespace weft::ofi
