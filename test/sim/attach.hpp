// SPDX-License-Identifier: BSD-3-Clause
// A runtime of the public API, on a simulation.
#pragma once

#include "sim/simulation.hpp"
#include "support/eal.hpp"

namespace weft::sim {

struct RuntimeOptions {
    std::string engine = {}; ///< Devargs, such as ",budget=1M".
    std::string link = {};
    PortOptions port = {};
};

/// Its workers must be told to listen on one of the simulation's IPs.
inline Runtime attach(Simulation &simulation, const RuntimeOptions &options)
{
    test::need_eal();
    Runtime runtime = test::must(
        Runtime::attach({"weft_engine0,yield=0" + options.engine, "weft_sim0" + options.link}));
    simulation.adopt(runtime.handle(), options.port);
    return runtime;
}

} // namespace weft::sim
