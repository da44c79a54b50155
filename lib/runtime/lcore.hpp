// SPDX-License-Identifier: BSD-3-Clause
// EAL's lcores.
#pragma once

#include "runtime/result.hpp"

#include <functional>
#include <future>
#include <memory>
#include <vector>

namespace weft {

enum class Lcore : unsigned {};

/// Those that -l, -c or --lcores gave EAL, in ascending order.
std::vector<Lcore> eal_lcores();
/// EAL has no thread waiting on this one: it is the thread that started EAL.
Lcore main_lcore();
int numa_node_of(Lcore lcore);

/// Fails unless it is one of eal_lcores().
Result<> check_lcore(Lcore lcore);

inline std::string to_string(Lcore lcore) { return "lcore " + std::to_string(unsigned(lcore)); }
/// The cores that the calling thread may run on, such as "0,1,2".
std::string own_cores();

/// A function that runs on an lcore other than the main one. Destroying this waits for its end.
class LcoreTask {
public:
    /// The function must not throw.
    static Result<std::unique_ptr<LcoreTask>> start(Lcore lcore, std::function<void()> function);
    ~LcoreTask();

private:
    explicit LcoreTask(Lcore lcore) : lcore_(lcore) {}

    Lcore lcore_;
    std::future<void> ended_;
};

} // namespace weft
