// SPDX-License-Identifier: BSD-3-Clause
#include "net/port_device.hpp"

#include "runtime/result.hpp"

namespace weft::net {

PortDevice::PortDevice(Devargs &args)
{
    options_.encrypts = args.flag("encrypt", options_.encrypts);
    options_.key_lifetime = static_cast<std::uint32_t>(
        args.size("rekey", options_.key_lifetime, 16, options_.key_lifetime));
}

Result<std::unique_ptr<link::Link>> PortDevice::open(const link::Setup &setup)
{
    std::vector<std::unique_ptr<Port>> ports;
    ports.push_back(WEFT_TRY(open_port(setup)));
    // A connection may take any of the ports, so it gets the protection that any asks for.
    Options options = options_;
    for (link::Device *device : setup.partners) {
        auto &partner = static_cast<PortDevice &>(*device);
        ports.push_back(WEFT_TRY(partner.open_port(setup)));
        options.encrypts |= partner.options_.encrypts;
        options.key_lifetime = std::min(options.key_lifetime, partner.options_.key_lifetime);
    }
    return std::unique_ptr<link::Link>(make_link(std::move(ports), setup, std::move(options)));
}

} // namespace weft::net
