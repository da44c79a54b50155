// SPDX-License-Identifier: BSD-3-Clause
// --vdev=weft_ethdev0,port=NAME,ip=IP/PREFIX: the network transport over any DPDK port.
#include "ethdev/nic.hpp"
#include "ethdev/port.hpp"
#include "net/link.hpp"

namespace weft::ethdev {
namespace {

struct Device final : link::Device {
    explicit Device(Devargs &args) : config(Config::read(args)), transport(net::Options::read(args))
    {
    }

    Result<std::unique_ptr<link::Link>> open(const link::Setup &setup) override
    {
        Result<std::unique_ptr<net::Port>> port = open_port(config, setup);
        if (!port)
            return port.error();
        return std::unique_ptr<link::Link>(net::make_link(std::move(*port), setup, transport));
    }

    StatsTable probe(std::string_view driver) const override
    {
        return {examine_ports(config, driver)};
    }

    Config config;
    net::Options transport;
};

const link::Registration registration({
    .name = "ethdev",
    .by_default = link::Driver::Default::never,
    .rank = 30,
    .thresholds = net::default_thresholds,
    .configure = [](Devargs &args) -> std::unique_ptr<link::Device> {
        return std::make_unique<Device>(args);
    },
});

} // namespace
} // namespace weft::ethdev
