// SPDX-License-Identifier: BSD-3-Clause
#include "ofi/objects/wait_set.hpp"

#include "ofi/objects/completion_queue.hpp"
#include "ofi/objects/counter.hpp"

namespace weft::ofi {
namespace {

bool has_unread(CompletionQueue &queue)
{
    const Domain::DataLock lock(*queue.domain);
    return queue.has_unread();
}

/// Polls. A counter's change is news once.
bool has_news(fid *member)
{
    if (is<EventQueue>(member)) {
        as<EventQueue>(member).poll();
        return !as<EventQueue>(member).is_empty();
    }
    if (is<Counter>(member))
        return as<Counter>(member).take_change(as<Counter>(member).seen);
    return has_unread(as<CompletionQueue>(member)) || as<CompletionQueue>(member).take_signal();
}

bool arm_member(fid *member)
{
    if (is<EventQueue>(member))
        return as<EventQueue>(member).try_wait() == 0;
    return (is<Counter>(member) ? as<Counter>(member).wait_object
                                : as<CompletionQueue>(member).wait_object)
               .try_wait() == 0;
}

int control_wait_set(fid *handle, int command, void *argument)
{
    return control_wait(&as<WaitSet>(handle).news, command, argument);
}

fi_ops_wait wait_set_operations = {
    .size = sizeof wait_set_operations,
    .wait = [](fid_wait *set,
               int timeout) { return guarded([&] { return as<WaitSet>(set).wait(timeout); }); },
};

struct PollSet : fid_poll, Used {
    using Handle = fid_poll;
    static fi_ops base_operations;

    struct Member {
        struct fid *handle;
        Use<Used> use;
        weft_counts polled; ///< Of a counter.
    };

    Use<Domain> domain;
    std::mutex mutex;
    std::vector<Member> members;
};

fi_ops PollSet::base_operations = base_table(close_unless_used<PollSet>);

int poll_members(fid_poll *handle, void **contexts, int count)
{
    PollSet &set = as<PollSet>(handle);
    const std::scoped_lock lock(set.mutex);
    int found = 0;
    auto next = set.members.begin();
    for (; next != set.members.end() && found < count; ++next)
        if (is<Counter>(next->handle) ? as<Counter>(next->handle).take_change(next->polled)
                                      : has_unread(as<CompletionQueue>(next->handle)))
            contexts[found++] = next->handle->context;
    // Those that found no room go first next time.
    std::rotate(set.members.begin(), next, set.members.end());
    return found;
}

template <typename Object>
int add_to_poll_set(PollSet &set, fid *member)
{
    if (as<Object>(member).domain.get() != set.domain.get())
        return -FI_EDOMAIN;
    const std::scoped_lock lock(set.mutex);
    if (std::ranges::any_of(set.members, [&](const auto &each) { return each.handle == member; }))
        return -FI_EALREADY;
    set.members.push_back({member, Use<Used>(as<Object>(member)), {}});
    return 0;
}

fi_ops_poll poll_set_operations = {
    .size = sizeof poll_set_operations,
    .poll = poll_members,
    .poll_add =
        [](fid_poll *set, fid *member, std::uint64_t flags) {
            return guarded([&] {
                if (flags != 0)
                    return -FI_EBADFLAGS;
                if (is<Counter>(member))
                    return add_to_poll_set<Counter>(as<PollSet>(set), member);
                return is<CompletionQueue>(member)
                           ? add_to_poll_set<CompletionQueue>(as<PollSet>(set), member)
                           : -FI_EINVAL;
            });
        },
    .poll_del =
        [](fid_poll *handle, fid *member, std::uint64_t flags) {
            if (flags != 0)
                return -FI_EBADFLAGS;
            PollSet &set = as<PollSet>(handle);
            const std::scoped_lock lock(set.mutex);
            const auto is_it = [&](const auto &each) { return each.handle == member; };
            return std::erase_if(set.members, is_it) != 0 ? 0 : -FI_EINVAL;
        },
};

} // namespace

fi_ops WaitSet::base_operations =
    base_table(close_unless_used<WaitSet>, unsupported, control_wait_set);

WaitSet::WaitSet(Fabric &fabric) : fid_wait{{}, &wait_set_operations}, fabric_(fabric)
{
    if (!news.watch(joined_.descriptor()))
        throw std::bad_alloc();
}

int WaitSet::open(fid_fabric *fabric, fi_wait_attr *attributes, fid_wait **set)
{
    if (!attributes || attributes->flags != 0 || attributes->wait_obj == FI_WAIT_NONE)
        return -FI_EINVAL;
    if (!WaitObject::is_supported(attributes->wait_obj))
        return -FI_ENOSYS;
    return guarded([&] {
        return release_to_app(std::make_unique<WaitSet>(as<Fabric>(fabric)), FI_CLASS_WAIT, nullptr,
                              set);
    });
}

int WaitSet::add(struct fid *member)
{
    int descriptor = -1;
    if (const int result = fi_control(member, FI_GETWAIT, &descriptor))
        return result;
    const std::scoped_lock lock(mutex_);
    if (!news.watch(descriptor))
        return -errno;
    members_.push_back(member);
    joined_.ring();
    return 0;
}

// Closing its descriptor takes that out of the epoll.
void WaitSet::remove(struct fid *member)
{
    const std::scoped_lock lock(mutex_);
    std::erase(members_, member);
}

bool WaitSet::any_has_news()
{
    const std::scoped_lock lock(mutex_);
    return std::ranges::count_if(members_, has_news) != 0;
}

bool WaitSet::arm_all()
{
    const std::scoped_lock lock(mutex_);
    joined_.clear();
    return std::ranges::all_of(members_, arm_member);
}

int WaitSet::try_wait() { return !any_has_news() && arm_all() ? 0 : -FI_EAGAIN; }

int WaitSet::wait(int timeout)
{
    pollfd sources[] = {{news.descriptor(), POLLIN, 0}};
    for (Deadline deadline(timeout); !any_has_news();) {
        if (deadline.has_passed())
            return -FI_ETIMEDOUT;
        if (arm_all() ? !deadline.sleep_on(sources) : deadline.was_signalled())
            return -FI_EINTR;
    }
    return 0;
}

int open_poll_set(fid_domain *domain, fi_poll_attr *attributes, fid_poll **set)
{
    return guarded([&] {
        if (attributes && attributes->flags != 0)
            return -FI_EBADFLAGS;
        auto opened = std::make_unique<PollSet>();
        opened->ops = &poll_set_operations;
        opened->domain = Use(as<Domain>(domain));
        return release_to_app(std::move(opened), FI_CLASS_POLL, nullptr, set);
    });
}

} // namespace weft::ofi
