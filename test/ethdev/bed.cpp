// SPDX-License-Identifier: BSD-3-Clause
// The conformance suite over two DPDK ports of one process.
#include "conformance/bed.hpp"

#include "ethdev/cable.hpp"
#include "support/test.hpp"

namespace weft::test {
namespace {

class EthdevBed final : public Bed {
public:
    EthdevBed() : Bed("ethdev", "weft_ethdev0") {}

    Runtime attach(int host, const std::string &engine_keys, const std::string &link_keys) override
    {
        return Bed::attach(host, engine_keys,
                           fmt::format(",port=net_memif{},ip={}/24{}", host, ip(host), link_keys));
    }
    std::vector<std::string> eal_options() const override { return memif_cables(1); }
    std::string ip(int host) const override { return fmt::format("10.77.0.{}", host + 1); }
    bool spans_processes() const override { return false; }
    bool signals_arrivals() const override { return false; }
    std::size_t workers_per_host() const override { return 1; }
} bed;

} // namespace
} // namespace weft::test
