// SPDX-License-Identifier: BSD-3-Clause
#include "progress/launch.hpp"
#include "progress/progress_thread.hpp"
#include "progress/stage_lcore.hpp"
#include "runtime/text.hpp"

namespace weft::core {
namespace {

/// `key` is the option that named the lcore.
Result<> place_stage(Worker &worker, auto &stage, std::optional<Lcore> lcore, const char *key)
{
    if (!lcore)
        return {};
    Waker *const waker = WEFT_TRY(worker.sleep.waker());
    Result<std::unique_ptr<PlacedStage>> placed =
        PlacedStage::open(stage, *lcore, *waker, worker.runtime.settings.yield);
    if (!placed)
        return make_error(placed.error().status, "weft_engine0: {}: {}", key,
                          placed.error().message);
    worker.placed_stages.push_back(std::move(*placed));
    return {};
}

} // namespace

Result<> start_services(Worker &worker, std::uint64_t flags)
{
    const Settings &settings = worker.runtime.settings;
    WEFT_TRY(place_stage(worker, worker.engine.reassembly, settings.reassembly_lcore,
                         "reassembly_lcore"));
    WEFT_TRY(place_stage(worker, worker.engine.rendezvous, settings.rendezvous_lcore,
                         "rendezvous_lcore"));
    if ((flags & WEFT_BACKGROUND) != 0)
        worker.progress_thread = WEFT_TRY(ProgressThread::start(worker));
    return {};
}

} // namespace weft::core
