// SPDX-License-Identifier: BSD-3-Clause
// A card as the `nic` of an fi_info. fi_freeinfo, fi_dupinfo and fi_tostr call its operations.
#include "ofi/info/cards.hpp"
#include "ofi/objects/object.hpp"

#include <fmt/format.h>

#include <cstdio>
#include <cstring>

namespace weft::ofi {
namespace {

struct Nic : fid_nic {
    using Handle = fid_nic;

    explicit Nic(Card described) : fid_nic{}, card(std::move(described)) {}

    Card card; ///< The attributes point into it.
    fi_device_attr device{};
    fi_link_attr link{};
};

int close_nic(fid *handle)
{
    delete &as<Nic>(handle);
    return 0;
}

int control_nic(fid *handle, int command, void *argument)
{
    if (command != FI_DUP)
        return -FI_ENOSYS;
    return guarded([&] {
        *static_cast<fid_nic **>(argument) = make_nic(as<Nic>(handle).card);
        return 0;
    });
}

/// Appends to `text`, which has room for so many more bytes.
int print_nic(const fid *handle, char *text, std::size_t room)
{
    const Card &card = as<Nic>(const_cast<fid *>(handle)).card;
    const fi_pci_attr &pci = card.bus.attr.pci;
    return guarded([&] {
        const std::string address = card.bus.bus_type == FI_BUS_PCI
                                        ? fmt::format("{:04x}:{:02x}:{:02x}.{:x}", pci.domain_id,
                                                      pci.bus_id, pci.device_id, pci.function_id)
                                        : "unknown";
        std::snprintf(text + std::strlen(text), room,
                      "    nic:\n"
                      "        name: %s\n"
                      "        driver: %s\n"
                      "        pci: %s\n"
                      "        mtu: %zu\n"
                      "        speed: %zu\n"
                      "        state: FI_LINK_UP\n"
                      "        network_type: %s\n",
                      card.name.c_str(), card.kernel_driver.c_str(), address.c_str(), card.mtu,
                      card.speed, card.network_type.c_str());
        return 0;
    });
}

fi_ops nic_operations = {
    .size = sizeof nic_operations,
    .close = close_nic,
    .bind = unsupported,
    .control = control_nic,
    .ops_open = unsupported,
    .tostr = print_nic,
    .ops_set = unsupported,
};

} // namespace

fid_nic *make_nic(const Card &card)
{
    Nic *nic = new Nic(card);
    nic->fid = {FI_CLASS_NIC, nullptr, &nic_operations};
    nic->device.name = nic->card.name.data();
    nic->device.driver = nic->card.kernel_driver.data();
    nic->link.mtu = card.mtu;
    nic->link.speed = card.speed;
    nic->link.state = FI_LINK_UP; // Otherwise the card would not be usable.
    nic->link.network_type = nic->card.network_type.data();
    nic->device_attr = &nic->device;
    nic->bus_attr = &nic->card.bus;
    nic->link_attr = &nic->link;
    return nic;
}

} // namespace weft::ofi
