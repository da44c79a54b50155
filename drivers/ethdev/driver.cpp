// SPDX-License-Identifier: BSD-3-Clause
// --vdev=weft_ethdev0,port=NAME,ip=IP/PREFIX: the reliable layer over any DPDK port.
#include "ethdev/nic.hpp"
#include "ethdev/port.hpp"
#include "reliable/link.hpp"

namespace weft::ethdev {
namespace {

struct Device final : link::Device {
    explicit Device(Devargs &args) : config(Config::read(args)) {}

    Result<std::unique_ptr<link::Link>> open(const link::Setup &setup) override
    {
        Result<std::unique_ptr<reliable::Port>> port = open_port(config, setup);
        if (!port)
            return port.error();
        return std::unique_ptr<link::Link>(reliable::make_link(std::move(*port), setup));
    }

    StatsTable probe(std::string_view driver) const override
    {
        return {examine_ports(config, driver)};
    }

    Config config;
};

const link::Registration registration({
    .name = "ethdev",
    .by_default = link::Driver::Default::never,
    .rank = 30,
    .thresholds = reliable::default_thresholds,
    .configure = [](Devargs &args) -> std::unique_ptr<link::Device> {
        return std::make_unique<Device>(args);
    },
});

} // namespace
} // namespace weft::ethdev
