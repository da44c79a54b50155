// SPDX-License-Identifier: BSD-3-Clause
#include "common/rdma/driver.hpp"

#include "runtime/log.hpp"

namespace weft::rdma {
namespace {

const Log driver_log("rdma");

class CardDevice final : public link::Device {
public:
    CardDevice(const Kind &kind, Devargs &args)
        : kind_(kind), config_(args), is_named_(!args.device().empty())
    {
        avoid_needless_fork_protection();
    }

    Result<std::unique_ptr<link::Link>> open(const link::Setup &setup) override
    {
        Result<Card> card = Card::open(config_, kind_.cards, setup.address.ip);
        if (!card)
            return card.error();
        Result<std::unique_ptr<link::Link>> link =
            open_link(std::move(*card), kind_.open, config_, setup);
        static std::atomic_flag warned;
        if (!link && !is_named_ && link.error().status == WEFT_ERR_RESOURCE &&
            !warned.test_and_set())
            driver_log.warning("RDMA is disabled for this worker: {}", link.error().message);
        return link;
    }

    StatsTable probe(std::string_view driver) const override
    {
        const Result<Card> card = Card::open(config_, kind_.cards, {});
        const Result<Slab> buffers =
            card ? Slab::open(*card, config_.receives, {.hugepages = false}) : card.error();
        return {buffers ? offered(driver, card->describe()) : lacking(driver, buffers.error())};
    }

private:
    const Kind &kind_;
    Config config_;
    bool is_named_;
};

} // namespace

std::unique_ptr<link::Device> configure(const Kind &kind, Devargs &args)
{
    return std::make_unique<CardDevice>(kind, args);
}

} // namespace weft::rdma
