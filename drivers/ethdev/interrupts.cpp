// SPDX-License-Identifier: BSD-3-Clause
#include "ethdev/interrupts.hpp"

#include "runtime/descriptor.hpp"

#include <rte_alarm.h>
#include <rte_interrupts.h>
#include <sys/eventfd.h>

#include <atomic>
#include <cerrno>
#include <future>

namespace weft::ethdev::interrupts {
namespace {

using Handle = std::unique_ptr<rte_intr_handle, decltype(&rte_intr_instance_free)>;

Handle make_handle()
{
    return {rte_intr_instance_alloc(RTE_INTR_INSTANCE_F_PRIVATE), rte_intr_instance_free};
}

/// Descriptors are given out lowest first, so this is past any that a driver has just opened.
int search_limit()
{
    constexpr int closed_since = 1024;
    return Descriptor::open(eventfd, 0U, EFD_CLOEXEC).get() + closed_since;
}

void never_registered(void *) {}

} // namespace

bool run(std::function<bool()> work)
{
    using Task = std::packaged_task<bool()>;
    auto task = std::make_unique<Task>(std::move(work));
    std::future<bool> outcome = task->get_future();
    static std::atomic<unsigned> handed; // EAL's own hand-over is hidden from sanitizers.
    const auto call = [](void *given) {
        --handed;
        (*std::unique_ptr<Task>(static_cast<Task *>(given)))();
    };
    ++handed;
    if (rte_eal_alarm_set(1, call, task.get()) != 0)
        return false;
    std::ignore = task.release();
    return outcome.get();
}

std::vector<int> watched()
{
    std::vector<int> found;
    const Handle handle = make_handle();
    const int limit = handle ? search_limit() : 0;
    for (int descriptor = 0; descriptor < limit; ++descriptor) {
        // EAL has no call that lists them, but this one tells a stranger, and changes nothing.
        rte_intr_fd_set(handle.get(), descriptor);
        if (rte_intr_callback_unregister_pending(handle.get(), never_registered, nullptr,
                                                 nullptr) != -ENOENT)
            found.push_back(descriptor);
    }
    return found;
}

void follow(int descriptor, void (*handler)(void *))
{
    const Handle handle = make_handle();
    if (!handle)
        return;
    rte_intr_fd_set(handle.get(), descriptor);
    rte_intr_callback_unregister(handle.get(), handler, nullptr);
    rte_intr_callback_register(handle.get(), handler, nullptr);
}

} // namespace weft::ethdev::interrupts
