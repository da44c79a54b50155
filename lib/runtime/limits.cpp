// SPDX-License-Identifier: BSD-3-Clause
#include "runtime/limits.hpp"

#include "runtime/descriptor.hpp"
#include "runtime/signals.hpp"
#include "runtime/text.hpp"

#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>

#include <algorithm>
#include <mutex>
#include <system_error>
#include <thread>
#include <vector>

namespace weft {
namespace {

constexpr std::size_t mebibyte = std::size_t{1} << 20;

/// The shell's option for the limit that refuses so much more memory. Null if none does.
const char *exceeded_ulimit(std::size_t address_space, std::size_t data)
{
    const auto can_map = [](std::size_t length, int protection) {
        void *trial =
            mmap(nullptr, length, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        return trial != MAP_FAILED && munmap(trial, length) == 0;
    };
    if (!can_map(address_space, PROT_NONE))
        return "`ulimit -v`";
    return can_map(data, PROT_READ | PROT_WRITE) ? nullptr : "`ulimit -d`";
}

std::size_t thread_stack_size()
{
    std::size_t size = 0;
    if (pthread_attr_t attributes; pthread_getattr_default_np(&attributes) == 0) {
        pthread_attr_getstacksize(&attributes, &size);
        pthread_attr_destroy(&attributes);
    }
    return size;
}

/// Runs `check` while so many more threads exist.
Result<> with_threads(std::size_t count, auto &&check)
{
    std::mutex running;
    std::vector<std::jthread> threads;
    const std::scoped_lock until_checked(running);
    try {
        const BlockedSignals inherited;
        while (threads.size() < count)
            threads.emplace_back([&] { const std::scoped_lock checked(running); });
    } catch (const std::system_error &) {
        return thread_start_error("start EAL's threads");
    }
    return check();
}

} // namespace

bool can_open_descriptors(std::size_t count)
{
    if (count == 0)
        return true;
    // The stack holds them, because the heap may be short too.
    const Descriptor trial = Descriptor::open(::open, "/", O_PATH | O_CLOEXEC);
    return trial && can_open_descriptors(count - 1);
}

Error thread_start_error(std::string_view action)
{
    const std::size_t stack = thread_stack_size();
    if (const char *limit = exceeded_ulimit(stack + mebibyte, stack + mebibyte))
        return make_error(
            WEFT_ERR_RESOURCE,
            "cannot {}: there is no room for a stack of {}; raise {}, or lower `ulimit -s`", action,
            size_text(stack), limit);
    return make_error(
        WEFT_ERR_RESOURCE,
        "cannot {}: no more threads are allowed; raise `ulimit -u`, or the cgroup's pids.max",
        action);
}

Result<> check_limits_for_eal(std::size_t lcores, std::size_t heap)
{
    // Measured with all of Debian's drivers for DPDK 22.11, and rounded up.
    constexpr std::size_t least_stack = std::size_t{256} << 10;
    constexpr std::size_t drivers_address_space = 96 * mebibyte;
    constexpr std::size_t drivers_data = 48 * mebibyte;
    constexpr std::size_t own_descriptors = 12;
    constexpr std::size_t descriptors_for_lcore = 4;

    if (soft_limit(RLIMIT_STACK) < least_stack)
        return make_error(WEFT_ERR_RESOURCE,
                          "cannot start EAL, which needs a stack of {}; raise `ulimit -s`",
                          size_text(least_stack));
    const std::size_t descriptors = own_descriptors + descriptors_for_lcore * (lcores - 1);
    if (!can_open_descriptors(descriptors))
        return system_error(fmt::format("start EAL, which needs {} descriptors", descriptors),
                            errno);
    // The main lcore needs no thread, but interrupts do.
    return with_threads(lcores, [heap]() -> Result<> {
        if (const char *limit = exceeded_ulimit(drivers_address_space + heap, drivers_data))
            return make_error(
                WEFT_ERR_RESOURCE,
                "cannot start EAL: there is no room for its drivers and its heap; raise {}", limit);
        return {};
    });
}

std::size_t default_eal_heap()
{
    constexpr std::size_t least = 2;
    constexpr std::size_t most = 512;
    constexpr std::size_t share_of_address_space = 32;
    // The heap is a file in memory.
    const std::size_t allowed =
        std::min(soft_limit(RLIMIT_AS) / share_of_address_space, soft_limit(RLIMIT_FSIZE));
    return std::clamp(allowed / mebibyte, least, most);
}

} // namespace weft
