// SPDX-License-Identifier: BSD-3-Clause
#include "common/rdma/driver.hpp"

#include "runtime/log.hpp"

#include <atomic>

namespace weft::rdma {
namespace {

const Log device_log("rdma");

class CardDevice final : public link::Device {
public:
    CardDevice(const Kind &kind, Devargs &args) : kind_(kind), config_(args)
    {
        kind.read_own_keys(args, config_);
        avoid_needless_fork_protection();
    }

    Result<std::unique_ptr<link::Link>> open(const link::Setup &setup) override
    {
        std::vector<Card> cards =
            WEFT_TRY(Card::open(config_, kind_.cards, setup.address.ip, setup.placement.node));
        auto opened = open_link(std::move(cards), config_, setup, kind_.open);
        static std::atomic_flag warned;
        if (!opened && !config_.is_named && opened.error().status == WEFT_ERR_RESOURCE &&
            !warned.test_and_set())
            device_log.warning("RDMA is disabled for this worker: {}", opened.error().message);
        return opened;
    }

    StatsTable probe(std::string_view driver) const override
    {
        const Result<std::vector<Card>> cards =
            Card::open(config_, kind_.cards, {}, Placement::here(false).node);
        const Result<Slab> buffers =
            cards ? Slab::open(cards->front(), config_.receives, {.hugepages = false})
                  : cards.error();
        if (!buffers)
            return {lacking(driver, buffers.error())};
        const Card &card = cards->front();
        StatsRow row = offered(driver, card.describe());
        if (!config_.devices.empty())
            row.level("card_port", card.port_number)
                .level("mtu", std::size_t{128} << card.port.active_mtu)
                .text("network", card.port.link_layer == IBV_LINK_LAYER_INFINIBAND ? "InfiniBand"
                                 : card.port.link_layer == IBV_LINK_LAYER_ETHERNET ? "Ethernet"
                                                                                   : "Unspecified");
        return {row};
    }

private:
    const Kind &kind_;
    Config config_;
};

} // namespace

std::unique_ptr<link::Device> configure(const Kind &kind, Devargs &args)
{
    return std::make_unique<CardDevice>(kind, args);
}

} // namespace weft::rdma
