// SPDX-License-Identifier: BSD-3-Clause
// --vdev=weft_udp0: the network transport over a kernel socket. It needs no privileges.
#include "net/port_device.hpp"
#include "udp/port.hpp"

namespace weft::udp {
namespace {

class Device final : public net::PortDevice {
public:
    explicit Device(Devargs &args) : PortDevice(args)
    {
        config_.buffer =
            args.size("buffer", config_.buffer, std::size_t{64} << 10, std::size_t{1} << 29);
        config_.offload = args.flag("offload", config_.offload);
        config_.checksum = args.flag("checksum", config_.checksum);
        config_.interfaces = args.text("iface");
    }

    Result<std::unique_ptr<net::Port>> open_port(const link::Setup &setup) override
    {
        return udp::open_port(config_, setup);
    }

    StatsTable probe(std::string_view driver) const override { return probe_host(config_, driver); }

private:
    Config config_;
};

const link::Registration registration({
    .name = "udp",
    .by_default = link::Driver::Default::for_other_hosts,
    .rank = 50,
    .thresholds = net::default_thresholds,
    .configure = [](Devargs &args) -> std::unique_ptr<link::Device> {
        return std::make_unique<Device>(args);
    },
    .shares_link = true,
});

} // namespace
} // namespace weft::udp
