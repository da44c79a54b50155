// SPDX-License-Identifier: BSD-3-Clause
// The conformance suite with reassembly and rendezvous on other lcores.
#include "conformance/bed.hpp"
#include "support/lcores.hpp"

namespace weft::test {
namespace {

class StagedBed final : public Bed {
public:
    using Bed::Bed;

    Runtime attach(int host, const std::string &engine_keys, const std::string &link_keys) override
    {
        return Bed::attach(host, engine_keys + ",reassembly_lcore=1,rendezvous_lcore=1", link_keys);
    }
    std::vector<std::string> eal_options() const override { return {floating_lcores(2)}; }
};

StagedBed staged_shm("shm-staged", "weft_shm0");
StagedBed staged_udp("udp-staged", "weft_udp0");

} // namespace
} // namespace weft::test
