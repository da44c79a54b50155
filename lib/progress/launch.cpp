// SPDX-License-Identifier: BSD-3-Clause
#include "progress/launch.hpp"

#include "runtime/lcore.hpp"
#include "runtime/text.hpp"

#include <limits>

namespace weft::core {
namespace {

Result<std::vector<Lcore>> choose_lcores(const Settings &settings, std::vector<Lcore> named)
{
    const auto runs_a_stage = [&](Lcore lcore) {
        return lcore == settings.reassembly_lcore || lcore == settings.rendezvous_lcore;
    };
    if (named.empty()) {
        named = eal_lcores();
        // A stage on the main lcore is refused when the first worker opens.
        std::erase_if(named,
                      [&](Lcore each) { return each != main_lcore() && runs_a_stage(each); });
        return named;
    }
    for (const Lcore lcore : named) {
        WEFT_TRY(check_lcore(lcore));
        if (std::ranges::count(named, lcore) > 1)
            return make_error(WEFT_ERR_INVALID,
                              "{} is named twice, and runs one worker; name it once",
                              to_string(lcore));
        if (runs_a_stage(lcore))
            return make_error(
                WEFT_ERR_INVALID,
                "{} is given to a stage in --vdev=weft_engine0; leave it out of the launch",
                to_string(lcore));
    }
    return named;
}

class Launch {
public:
    Launch(Runtime &runtime, LaunchPlan plan) : runtime_(runtime), plan_(std::move(plan))
    {
        for (const Lcore lcore : plan_.lcores)
            nodes_.push_back(numa_node_of(lcore));
    }

    Result<> open_workers();
    Result<> run(const LcoreFunction &function);

private:
    Result<> open_in_turn(const Address &first);
    Result<> open_here(const Address &at);
    void work(std::size_t index, const LcoreFunction &function);

    Runtime &runtime_;
    LaunchPlan plan_;
    std::vector<int> nodes_;
    std::vector<std::unique_ptr<Worker>> workers_;
    std::atomic<std::size_t> working_ = 0;
};

Result<> Launch::open_workers()
{
    constexpr int most_ranges_tried = 20;
    const Address first = WEFT_TRY(LinkSet::parse_listen(plan_.listen));
    for (int tried = 1;; ++tried) {
        Result<> opened = open_in_turn(first);
        const Status status = opened.error().status;
        if (first.port != 0 || tried == most_ranges_tried ||
            (status != WEFT_ERR_ADDRESS_IN_USE && status != WEFT_ERR_LIMIT))
            return opened;
        workers_.clear();
    }
}

// One after the other, so that worker N gets queue N of a port.
Result<> Launch::open_in_turn(const Address &first)
{
    for (const Lcore lcore : plan_.lcores) {
        Address base = first;
        if (!workers_.empty()) {
            base.port = workers_.front()->links.address({}).port;
            base.worker = workers_.front()->links.address({}).worker;
        }
        const Address at = WEFT_TRY(on_worker(base, workers_.size()));

        Result<> opened = out_of_memory();
        const auto open = [&] { opened = open_here(at); };
        if (lcore == main_lcore())
            open();
        else
            WEFT_TRY(LcoreTask::start(lcore, open)); // Destroying the task waits for it.
        if (!opened)
            return make_error(opened.error().status, "the worker on {}: {}", to_string(lcore),
                              opened.error().message);
    }
    return {};
}

Result<> Launch::open_here(const Address &at)
{
    auto worker = WEFT_TRY(Worker::open(runtime_, {plan_.listen, plan_.flags}, at, nodes_));
    return start_services(*workers_.emplace_back(std::move(worker)), plan_.flags);
}

Result<> Launch::run(const LcoreFunction &function)
{
    working_ = workers_.size();
    {
        std::vector<std::unique_ptr<LcoreTask>> tasks;
        // Declared second: giving up on the way out must come before waiting for the tasks.
        std::promise<void> all_started;
        const std::shared_future<void> go = all_started.get_future();
        std::optional<std::size_t> own;
        tasks.reserve(workers_.size());
        for (std::size_t index = 0; index < workers_.size(); ++index) {
            if (plan_.lcores[index] == main_lcore()) {
                own = index;
                continue;
            }
            auto task =
                WEFT_TRY(LcoreTask::start(plan_.lcores[index], [this, go, index, &function] {
                    go.get(); // A broken promise ends the task here.
                    work(index, function);
                }));
            tasks.push_back(std::move(task));
        }
        all_started.set_value();
        if (own)
            work(*own, function);
    }

    bool left_open = false;
    for (std::unique_ptr<Worker> &worker : workers_)
        left_open |= worker.release() != nullptr;
    if (!left_open)
        return {};
    return Error{WEFT_ERR_BUSY, "a worker is left open, since endpoints, queues, counters or "
                                "regions are; close them before the lcore's function returns"};
}

void Launch::work(std::size_t index, const LcoreFunction &function)
{
    Worker &worker = *workers_[index];
    function(worker, index, workers_.size());
    --working_;
    {
        // The others may need its last acknowledgements, and the packets that come to its queue.
        const WorkerGuard guard(worker);
        const auto poll = [&] {
            worker.progress();
            return working_ == 0;
        };
        Backoff backoff;
        worker.wait_until(poll, Instant::max(), &backoff);
        if (worker.in_use())
            return;
    }
    workers_[index].reset();
}

} // namespace

Result<> launch(Runtime &runtime, LaunchPlan plan, const LcoreFunction &function)
{
    plan.lcores = WEFT_TRY(choose_lcores(runtime.settings, std::move(plan.lcores)));
    Launch launched(runtime, std::move(plan));
    WEFT_TRY(launched.open_workers());
    return launched.run(function);
}

Result<Address> on_worker(Address first, std::size_t index)
{
    if (index > std::size_t{std::numeric_limits<std::uint16_t>::max()} - first.port)
        return make_error(WEFT_ERR_LIMIT,
                          "worker {} of {} would have a port above 65535; begin at a lower one",
                          index, to_string(first));
    first.port = static_cast<std::uint16_t>(first.port + index);
    // The workers of a launch have consecutive ids too.
    if (first.worker != WorkerId{})
        first.worker = WorkerId{std::uint64_t(first.worker) + index};
    return first;
}

} // namespace weft::core
