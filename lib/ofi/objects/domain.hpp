// SPDX-License-Identifier: BSD-3-Clause
// A domain is one runtime and one worker.
#pragma once

#include "ofi/objects/event_queue.hpp"
#include "ofi/objects/wait_queue.hpp"

#include <rdma/fi_domain.h>

#include <mutex>
#include <optional>
#include <set>
#include <unordered_map>

namespace weft::ofi {

class Domain : public fid_domain, public Used {
public:
    using Handle = fid_domain;
    static fi_ops base_operations;

    /// Every call on the domain's objects holds one. Under FI_THREAD_DOMAIN it does nothing.
    class Lock {
    public:
        explicit Lock(Domain &domain) : locked_(domain.thread_safe ? &domain : nullptr)
        {
            if (locked_) [[unlikely]]
                locked_->mutex_.lock();
        }
        Lock(const Lock &) = delete;
        Lock &operator=(const Lock &) = delete;
        ~Lock()
        {
            if (locked_) [[unlikely]]
                locked_->unlock();
        }

    private:
        Domain *locked_;
    };

    static int open(fid_fabric *fabric, fi_info *info, fid_domain **domain, void *context);
    /// With FI_EP_MSG, only that of a passive endpoint takes the port of the source address.
    static int open(Fabric &fabric, const fi_info *info, bool is_passive,
                    std::unique_ptr<Domain> &opened);
    Domain(Fabric &fabric, const fi_info &info);
    ~Domain();

    /// Runs the body of a call that is off the data path.
    auto locked(auto &&body) noexcept
    {
        const Lock lock(*this);
        return guarded(body);
    }

    /// A peer stays added while any address vector has it.
    weft_status add_peer(const weft_address &address, weft_peer &peer);
    void remove_peer(weft_peer peer);

    struct Number {
        std::uint32_t first;
        bool exact; ///< Or else the lowest from there that is neither in use nor reserved.
    };
    /// It sets the options' size, worker and number.
    int open_endpoint(weft_endpoint_options options, Number number, weft_endpoint *&opened);
    /// Keeps a number for a scalable endpoint, and those a stride apart. They come from the top of
    /// the first stride; but number 0, which a node and service name, goes to a domain's first.
    std::optional<std::uint32_t> reserve_number();
    void release_number(std::uint32_t number) { reserved_.erase(number); }

    const bool thread_safe;
    const int mr_mode;
    weft_runtime *runtime = nullptr;
    weft_worker *worker = nullptr;
    WaitQueue wait_queue{thread_safe};
    Use<EventQueue> events;
    bool reports_registrations = false;
    std::string listen; ///< As it was asked for, so its port may be 0.
    Parameters parameters = Parameters::read();

private:
    int start();
    void unlock();

    Use<Fabric> fabric_;
    std::mutex mutex_;
    std::unordered_map<weft_peer, std::size_t> insertions_;
    std::set<std::uint32_t> reserved_;
    bool has_had_endpoint_ = false;
};

/// For an object of a domain, which must not be closed during another thread's call.
template <typename Object>
int close_in_domain(fid *handle)
{
    const Domain::Lock lock(*as<Object>(handle).domain);
    return close_unless_used<Object>(handle);
}

extern fi_ops_mr region_operations;

} // namespace weft::ofi
