// SPDX-License-Identifier: BSD-3-Clause
// --vdev=weft_udp0: the network transport over a kernel socket. It needs no privileges.
#include "net/link.hpp"
#include "udp/port.hpp"

namespace weft::udp {
namespace {

class Device final : public link::Device {
public:
    explicit Device(Devargs &args) : transport_(net::Options::read(args))
    {
        config_.buffer =
            args.size("buffer", config_.buffer, std::size_t{64} << 10, std::size_t{1} << 29);
        config_.offload = args.flag("offload", config_.offload);
        config_.checksum = args.flag("checksum", config_.checksum);
    }

    Result<std::unique_ptr<link::Link>> open(const link::Setup &setup) override
    {
        Result<std::unique_ptr<net::Port>> port = open_port(config_, setup);
        if (!port)
            return port.error();
        return std::unique_ptr<link::Link>(net::make_link(std::move(*port), setup, transport_));
    }

    StatsTable probe(std::string_view driver) const override
    {
        return examine_host(config_, driver);
    }

private:
    Config config_;
    net::Options transport_;
};

const link::Registration registration({
    .name = "udp",
    .by_default = link::Driver::Default::for_other_hosts,
    .rank = 50,
    .thresholds = net::default_thresholds,
    .configure = [](Devargs &args) -> std::unique_ptr<link::Device> {
        return std::make_unique<Device>(args);
    },
});

} // namespace
} // namespace weft::udp
