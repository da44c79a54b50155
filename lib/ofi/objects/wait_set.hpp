// SPDX-License-Identifier: BSD-3-Clause
// fi_poll(3): wait sets and poll sets. A set is locked before the domains of its members.
#pragma once

#include "ofi/objects/descriptors.hpp"
#include "ofi/objects/object.hpp"

#include <rdma/fi_eq.h>

#include <mutex>
#include <vector>

namespace weft::ofi {

class WaitSet : public fid_wait, public Used {
public:
    using Handle = fid_wait;
    static fi_ops base_operations;

    static int open(fid_fabric *fabric, fi_wait_attr *attributes, fid_wait **set);
    explicit WaitSet(Fabric &fabric);

    /// A completion queue, a counter or an event queue, with a descriptor.
    int add(struct fid *member);
    void remove(struct fid *member);
    int try_wait();
    int wait(int timeout);

    const Epoll news; ///< Of the members' descriptors.

private:
    bool any_has_news();
    bool arm_all();

    Use<Fabric> fabric_;
    EventFd joined_ = open_event_fd(); ///< So that a sleeping thread arms a new member too.
    std::mutex mutex_;
    std::vector<struct fid *> members_;
};

/// An object that may be opened with FI_WAIT_SET.
struct WaitSetMember {
    Use<WaitSet> wait_set;
};

/// Object::open, which then needs to know nothing of sets.
template <typename Object, typename Parent, typename Attributes>
int open_in_wait_set(Parent *parent, Attributes *attributes, typename Object::Handle **opened,
                     void *context)
{
    if (!attributes || attributes->wait_obj != FI_WAIT_SET)
        return Object::open(parent, attributes, opened, context);
    if (!attributes->wait_set || !is<WaitSet>(&attributes->wait_set->fid))
        return -FI_EINVAL;
    WaitSet &set = as<WaitSet>(attributes->wait_set);
    attributes->wait_obj = FI_WAIT_FD;
    int result = Object::open(parent, attributes, opened, context);
    attributes->wait_obj = FI_WAIT_SET;
    if (result != 0)
        return result;
    if (result = guarded([&] { return set.add(&(*opened)->fid); }); result == 0)
        as<Object>(*opened).wait_set = Use(set);
    else
        fi_close(&(*opened)->fid);
    return result;
}

template <typename Object, auto close>
int close_in_wait_set(fid *handle)
{
    if (Object &object = as<Object>(handle); object.wait_set && object.users == 0)
        object.wait_set->remove(handle);
    return close(handle);
}

int open_poll_set(fid_domain *domain, fi_poll_attr *attributes, fid_poll **set);

} // namespace weft::ofi
