// SPDX-License-Identifier: BSD-3-Clause
// --vdev=weft_tcp0: the network transport over TCP, for peers that UDP does not reach.
#include "common/sockets/address.hpp"
#include "net/port_device.hpp"
#include "runtime/text.hpp"
#include "tcp/port.hpp"

namespace weft::tcp {
namespace {

class Device final : public net::PortDevice {
public:
    explicit Device(Devargs &args)
        : PortDevice(args), config_{args.text("iface"), !args.device().empty()}
    {
    }

    Result<std::unique_ptr<net::Port>> open_port(const link::Setup &setup) override
    {
        return tcp::open_port(config_, setup);
    }

    StatsTable probe(std::string_view driver) const override
    {
        if (!sockets::open_socket({}, SOCK_STREAM))
            return {lacking(driver, system_error("open a TCP socket", errno))};
        return {offered(driver, "for other hosts that UDP does not reach")};
    }

private:
    Config config_;
};

const link::Registration registration({
    .name = "tcp",
    .by_default = link::Driver::Default::for_other_hosts,
    .rank = 60,
    .thresholds = net::default_thresholds,
    .configure = [](Devargs &args) -> std::unique_ptr<link::Device> {
        return std::make_unique<Device>(args);
    },
    .shares_link = true,
});

} // namespace
} // namespace weft::tcp
