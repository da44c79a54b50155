// SPDX-License-Identifier: BSD-3-Clause
// The conformance suite's bed "sim": a simulated network with mild faults.
#include "conformance/bed.hpp"

#include "sim/attach.hpp"

namespace weft::sim {
namespace {

class SimulatedBed final : public test::Bed {
public:
    SimulatedBed() : Bed("sim", "weft_sim0")
    {
        simulation_.conditions.jitter = 15us;
        simulation_.conditions.loss = 0.01;
        simulation_.conditions.repeats = 0.01;
        simulation_.conditions.corruption = 0.002;
        simulation_.stragglers = 0.001;
    }

    Runtime attach(int /*host*/, const std::string &engine_keys,
                   const std::string &link_keys) override
    {
        return sim::attach(simulation_, {.engine = engine_keys, .link = link_keys});
    }

    std::string ip(int host) const override
    {
        return Simulation::ip(static_cast<HostNumber>(host));
    }

    Duration now() const override { return simulation_.now().time_since_epoch(); }
    void between_polls() override { simulation_.advance(); }

    void wait_beside(const std::function<void()> &call, const std::function<void()> &poll) override
    {
        simulation_.wait_beside(call, poll);
    }

    bool spans_processes() const override { return false; }
    bool runs_in_real_time() const override { return false; }
    bool signals_arrivals() const override { return false; }
    bool is_lossy() const override { return true; }

private:
    Simulation simulation_{test::seed()};
};

SimulatedBed bed;

} // namespace
} // namespace weft::sim
