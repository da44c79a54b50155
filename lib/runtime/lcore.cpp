// SPDX-License-Identifier: BSD-3-Clause
#include "runtime/lcore.hpp"

#include "runtime/eal.hpp"
#include "runtime/text.hpp"

#include <fmt/ranges.h>
#include <rte_launch.h>
#include <rte_lcore.h>

#include <algorithm>
#include <mutex>
#include <set>
#include <thread>

namespace weft {
namespace {

/// EAL expects its launches to come from one thread, and to be waited for before the next.
struct Launches {
    std::mutex mutex;
    std::set<Lcore> taken;
};

/// Never destroyed: a worker may be a static object.
Launches &launches()
{
    static auto *const of_process = new Launches;
    return *of_process;
}

} // namespace

std::vector<Lcore> eal_lcores()
{
    std::vector<Lcore> found;
    for (unsigned id = 0; id < RTE_MAX_LCORE; ++id)
        if (rte_lcore_is_enabled(id) != 0)
            found.push_back(Lcore{id});
    return found;
}

Lcore main_lcore() { return Lcore{rte_get_main_lcore()}; }

int numa_node_of(Lcore lcore) { return static_cast<int>(rte_lcore_to_socket_id(unsigned(lcore))); }

std::string own_cores()
{
    cpu_set_t allowed{};
    sched_getaffinity(0, sizeof allowed, &allowed);
    std::vector<unsigned> cores;
    for (unsigned core = 0; core < CPU_SETSIZE; ++core)
        if (CPU_ISSET(core, &allowed))
            cores.push_back(core);
    return fmt::to_string(fmt::join(cores, ","));
}

Result<> check_lcore(Lcore lcore)
{
    const std::vector<Lcore> all = eal_lcores();
    if (std::ranges::binary_search(all, lcore))
        return check_eal_is_usable();

    std::vector<unsigned> numbers(all.size());
    std::ranges::transform(all, numbers.begin(), [](Lcore each) { return unsigned(each); });
    return make_error(
        WEFT_ERR_INVALID,
        "{} is not in EAL's set ({}); choose one of those, or add it with -l or --lcores",
        to_string(lcore), fmt::join(numbers, ","));
}

Result<std::unique_ptr<LcoreTask>> LcoreTask::start(Lcore lcore, std::function<void()> function)
{
    WEFT_TRY(check_lcore(lcore));
    if (lcore == main_lcore())
        return make_error(WEFT_ERR_INVALID,
                          "{} is the main lcore, which runs the program; choose another",
                          to_string(lcore));

    using Work = std::packaged_task<void()>;
    auto work = std::make_unique<Work>(std::move(function));
    std::future<void> ended = work->get_future();
    std::unique_ptr<LcoreTask> task(new LcoreTask(lcore));
    const auto run = [](void *given) {
        // EAL's own hand-over is hidden from sanitizers.
        std::unique_lock(launches().mutex).unlock();
        (*std::unique_ptr<Work>(static_cast<Work *>(given)))();
        return 0;
    };

    const std::scoped_lock lock(launches().mutex);
    const auto [place, is_free] = launches().taken.insert(lcore);
    if (!is_free || rte_eal_remote_launch(run, work.get(), unsigned(lcore)) != 0) {
        if (is_free)
            launches().taken.erase(place);
        return make_error(WEFT_ERR_BUSY,
                          "{} is running something else; wait for that, or choose another lcore",
                          to_string(lcore));
    }
    std::ignore = work.release();
    task->ended_ = std::move(ended);
    return task;
}

LcoreTask::~LcoreTask()
{
    if (!ended_.valid())
        return;
    ended_.wait();
    // rte_eal_wait_lcore would spin, perhaps on the core that the lcore needs.
    while (rte_eal_get_lcore_state(unsigned(lcore_)) != WAIT)
        std::this_thread::yield();
    const std::scoped_lock lock(launches().mutex);
    launches().taken.erase(lcore_);
}

} // namespace weft
