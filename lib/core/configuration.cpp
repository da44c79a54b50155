// SPDX-License-Identifier: BSD-3-Clause
#include "core/configuration.hpp"

#include "runtime/text.hpp"

#include <algorithm>
#include <cstdlib>

namespace weft::core {
namespace {

constexpr std::string_view engine_name = "engine";

Error unknown_device(const Devargs &args)
{
    std::string valid = fmt::format("{}{}0", Devargs::prefix, engine_name);
    for (const link::Driver &driver : link::drivers())
        valid += fmt::format(", {}{}0", Devargs::prefix, driver.name);
    return make_error(WEFT_ERR_INVALID, "unknown device {}; the valid ones are {}",
                      quote(args.device()), valid);
}

bool names(const Devargs &args, std::string_view driver)
{
    return args.driver() == driver || args.device() == fmt::format("{}{}", Devargs::prefix, driver);
}

Result<std::vector<Devargs>> parse_all(std::span<const std::string> options)
{
    std::vector<Devargs> all;
    for (const std::string &option : options) {
        Devargs args = WEFT_TRY(Devargs::parse(option));
        const auto is_named = [&](const link::Driver &driver) { return names(args, driver.name); };
        if (!names(args, engine_name) && std::ranges::none_of(link::drivers(), is_named))
            return unknown_device(args);
        const auto is_the_same = [&](const Devargs &earlier) {
            return earlier.device() == args.device() ||
                   (names(earlier, engine_name) && names(args, engine_name));
        };
        if (std::ranges::any_of(all, is_the_same))
            return make_error(WEFT_ERR_INVALID, "{} is given twice; put all its keys in one --vdev",
                              args.device());
        all.push_back(std::move(args));
    }
    return all;
}

ConfiguredDevice configure(const link::Driver &driver, Devargs &args, bool on_demand)
{
    link::Thresholds limits = driver.thresholds;
    limits.eager_limit = args.size("eager", limits.eager_limit, 0, std::size_t{63} << 10);
    limits.rendezvous_from =
        args.size("rendezvous", limits.rendezvous_from, 0, std::size_t{2} << 20);
    limits.grant_window =
        args.size("grant", limits.grant_window, std::size_t{1} << 10, std::size_t{1} << 30);
    ConfiguredDevice device{std::string(driver.name), limits, on_demand, driver.configure(args)};
    device.name =
        args.device().empty() ? fmt::format("{}{}0", Devargs::prefix, driver.name) : args.device();
    device.keys = args.in_effect();
    return device;
}

const link::Driver &driver_named(std::string_view name)
{
    return *std::ranges::find(link::drivers(), name, &link::Driver::name);
}

void join_partners(std::vector<ConfiguredDevice> &devices)
{
    ConfiguredDevice *first = nullptr;
    for (ConfiguredDevice &device : devices) {
        const bool shares_link = driver_named(device.driver).shares_link;
        device.is_partner = shares_link && first;
        if (device.is_partner)
            first->partners.push_back(device.device.get());
        else
            first = shares_link ? &device : nullptr;
    }
}

/// Adds the bootstrap links that are missing, and points the others at theirs.
Result<> add_bootstrap_devices(std::vector<ConfiguredDevice> &devices)
{
    const auto bootstrap_of = [&](std::size_t at) {
        return driver_named(devices[at].driver).bootstrap;
    };
    const auto find = [&](std::string_view driver) {
        return std::ranges::find(devices, driver, &ConfiguredDevice::driver);
    };
    for (std::size_t at = 0; at < devices.size(); ++at)
        if (Devargs none; !bootstrap_of(at).empty() && find(bootstrap_of(at)) == devices.end())
            devices.emplace_back(configure(driver_named(bootstrap_of(at)), none, false))
                .bootstrap_only = true;

    for (std::size_t at = 0; at < devices.size(); ++at) {
        if (bootstrap_of(at).empty())
            continue;
        const ConfiguredDevice *bootstrap = &*find(bootstrap_of(at));
        const auto rival = std::ranges::find(devices, bootstrap, &ConfiguredDevice::bootstrap);
        if (rival != devices.end() && !rival->is_optional())
            return make_error(
                WEFT_ERR_INVALID,
                "a worker has one RDMA link, but both {} and {} are named; leave one out",
                rival->driver, devices[at].driver);
        devices[at].bootstrap = bootstrap;
    }
    return {};
}

} // namespace

Result<Configuration> Configuration::from(std::span<const std::string> options)
{
    std::vector<Devargs> named = WEFT_TRY(parse_all(options));

    Configuration configuration;
    if (const char *key = std::getenv("WEFT_JOB_KEY"))
        configuration.settings.job_key = JobKey(key);
    Devargs defaults;
    configuration.settings.read(defaults);
    for (Devargs &args : named)
        if (names(args, engine_name))
            configuration.settings.read(args);
    for (const link::Driver &driver : link::drivers())
        for (Devargs &args : named)
            if (names(args, driver.name))
                configuration.devices.push_back(configure(driver, args, false));
    for (const Devargs &args : named)
        WEFT_TRY(args.finish());

    using Default = link::Driver::Default;
    if (configuration.devices.empty())
        for (const link::Driver &driver : link::drivers())
            if (Devargs none; driver.by_default != Default::never)
                configuration.devices.push_back(
                    configure(driver, none, driver.by_default == Default::for_other_hosts));
    join_partners(configuration.devices);
    WEFT_TRY(add_bootstrap_devices(configuration.devices));
    return configuration;
}

} // namespace weft::core
