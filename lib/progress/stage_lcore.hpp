// SPDX-License-Identifier: BSD-3-Clause
// An lcore that runs stages for workers: for any number of them, of any runtime.
#pragma once

#include "core/services.hpp"
#include "proto/stage.hpp"
#include "runtime/lcore.hpp"

#include <functional>
#include <memory>

namespace weft::core {

class StageLcore;

/// One worker's stage on such an lcore, for as long as this lasts. The first takes the lcore, and
/// the last gives it back.
class PlacedStage final : public WorkerService {
public:
    /// `worker` is woken when the stage has results.
    template <typename Job>
    static Result<std::unique_ptr<PlacedStage>> open(proto::Stage<Job> &stage, Lcore lcore,
                                                     Waker &worker, bool yields)
    {
        auto placed = std::make_unique<PlacedStage>([&stage] { return stage.run(); });
        WEFT_TRY(
            placed->join(lcore, yields, [&](Waker &of_lcore) { stage.place(of_lcore, worker); }));
        return placed;
    }

    explicit PlacedStage(std::function<proto::Activity()> step) : run(std::move(step)) {}
    PlacedStage(const PlacedStage &) = delete;
    PlacedStage &operator=(const PlacedStage &) = delete;
    ~PlacedStage() override;

    const std::function<proto::Activity()> run;

private:
    /// Calls `prepare` before the lcore can call run().
    Result<> join(Lcore lcore, bool yields, const std::function<void(Waker &)> &prepare);

    StageLcore *host_ = nullptr;
};

} // namespace weft::core
