// SPDX-License-Identifier: BSD-3-Clause
// --vdev=weft_udp0: the reliable layer over a kernel socket. It needs no privileges.
#include "reliable/link.hpp"
#include "udp/port.hpp"

namespace weft::udp {
namespace {

class Device final : public link::Device {
public:
    explicit Device(Devargs &args)
    {
        config_.buffer =
            args.size("buffer", config_.buffer, std::size_t{64} << 10, std::size_t{1} << 29);
        config_.offload = args.flag("offload", config_.offload);
        config_.checksum = args.flag("checksum", config_.checksum);
    }

    Result<std::unique_ptr<link::Link>> open(const link::Setup &setup) override
    {
        Result<std::unique_ptr<reliable::Port>> port = open_port(config_, setup);
        if (!port)
            return port.error();
        return std::unique_ptr<link::Link>(reliable::make_link(std::move(*port), setup));
    }

    StatsTable probe(std::string_view driver) const override
    {
        return examine_host(config_, driver);
    }

private:
    Config config_;
};

const link::Registration registration({
    .name = "udp",
    .by_default = link::Driver::Default::for_other_hosts,
    .rank = 50,
    .thresholds = reliable::default_thresholds,
    .configure = [](Devargs &args) -> std::unique_ptr<link::Device> {
        return std::make_unique<Device>(args);
    },
});

} // namespace
} // namespace weft::udp
