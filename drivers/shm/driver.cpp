// SPDX-License-Identifier: BSD-3-Clause
// --vdev=weft_shm0: peers on this host, over shared memory.
#include "link/driver.hpp"

#include "shm/examine.hpp"
#include "shm/link.hpp"

#include <bit>

namespace weft::shm {
namespace {

class Device final : public link::Device {
public:
    explicit Device(const Options &options) : options_(options) {}

    Result<std::unique_ptr<link::Link>> open(const link::Setup &setup) override
    {
        if (const Result<> shared = setup.shared_regions->share(); !shared)
            return shared.error();
        return Link::open(setup, options_);
    }

    StatsTable probe(std::string_view driver) const override
    {
        return {probe_rings(options_, driver)};
    }
    StatsTable probe_in_use() const override { return {probe_kernel_copies(options_)}; }

private:
    Options options_;
};

std::optional<CopyMethod> parse_relay(Devargs &args)
{
    const std::string given = args.text("relay", "auto");
    if (given == "0" || given == "1")
        return given == "1" ? CopyMethod::relay : CopyMethod::kernel;
    if (given != "auto")
        args.refuse("relay", "auto, 0 or 1");
    return {};
}

std::unique_ptr<link::Device> configure(Devargs &args)
{
    const Options options = {
        .ring_size = args.size("ring", std::size_t{256} << 10, min_ring, max_ring),
        .kernel_copies = args.flag("cma", true),
        .way = parse_relay(args),
    };
    if (!std::has_single_bit(options.ring_size))
        args.refuse("ring", "a power of two, such as 256K");
    return std::make_unique<Device>(options);
}

const link::Registration registration({
    .name = "shm",
    .by_default = link::Driver::Default::always,
    .rank = 10,
    .thresholds = {.eager_limit = 8 << 10, .rendezvous_from = 32 << 10, .grant_window = 4 << 20},
    .configure = configure,
});

} // namespace
} // namespace weft::shm
