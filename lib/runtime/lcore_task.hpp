// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "runtime/lcore.hpp"

#include <functional>
#include <future>
#include <memory>

namespace weft {

/// A function that runs on an lcore other than the main one. Destroying this waits for its end.
class LcoreTask {
public:
    /// The function must not throw.
    static Result<std::unique_ptr<LcoreTask>> start(Lcore lcore, std::function<void()> function);
    LcoreTask(const LcoreTask &) = delete;
    LcoreTask &operator=(const LcoreTask &) = delete;
    ~LcoreTask();

private:
    explicit LcoreTask(Lcore lcore) : lcore_(lcore) {}

    Lcore lcore_;
    std::future<void> ended_;
};

} // namespace weft
