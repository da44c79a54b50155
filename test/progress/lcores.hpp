// SPDX-License-Identifier: BSD-3-Clause
// What the tests of several lcores share. CUnit is for one thread, so other threads return errors.
#pragma once

#include "ethdev/cable.hpp"
#include "support/eal.hpp"
#include "support/lcores.hpp"
#include "support/payload.hpp"

#include <weft/lcores.hpp>

#include <future>

namespace weft::test {

using namespace std::chrono_literals;

inline constexpr unsigned lcore_count = 4;

/// EAL has four lcores, three memif cables, and a port that leads nowhere.
inline Runtime attach_to_lcores(const std::vector<std::string> &devices)
{
    std::vector<std::string> options = memif_cables(3);
    options.insert(options.end(),
                   {floating_lcores(lcore_count), "--vdev=net_null0,no-rx=1", "-m1024"});
    need_eal(options);
    return must(Runtime::attach(devices));
}

/// Sleeps until there is a completion. An operation that failed, or a hang, is an error.
inline Result<Completion> next_of(Runtime &runtime, Endpoint &endpoint)
{
    Completion done[1];
    if (endpoint.wait(done, 1min).empty())
        return Error{WEFT_ERR_NOT_FOUND, "nothing happened for a minute"};
    return done->ok() ? Result(*done) : Error{done->status, runtime.explain(*done)};
}

} // namespace weft::test
