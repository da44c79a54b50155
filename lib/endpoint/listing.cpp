// SPDX-License-Identifier: BSD-3-Clause
#include "endpoint/listing.hpp"

#include "endpoint/desk.hpp"
#include "endpoint/runtime.hpp"
#include "endpoint/telemetry.hpp"
#include "runtime/host.hpp"

#include <mutex>

namespace weft::core {
namespace {

struct Listings {
    std::mutex mutex;
    std::vector<const Listing *> all;
};

/// Never destroyed: DPDK's telemetry threads run on while the process exits.
Listings &listings()
{
    static Listings *const of_process = (register_telemetry_commands(), new Listings);
    return *of_process;
}

void append_rows(Sheet &rows, Sheet more) { std::ranges::move(more, std::back_inserter(rows)); }

Sheet settings_of(const Runtime &runtime)
{
    Sheet rows;
    const auto add = [&](std::string_view device, const Readings &keys) {
        Readings &row = rows.emplace_back().text("device", device);
        // The RDMA drivers have a key of that name.
        for (Reading key : keys.fields) {
            key.name = key.name == std::string_view("device") ? "card" : key.name;
            row.fields.push_back(std::move(key));
        }
    };
    add("weft_engine0", runtime.settings.keys);
    for (const ConfiguredDevice &device : runtime.devices)
        add(device.name, device.keys);
    return rows;
}

Sheet host_of(const Runtime &runtime)
{
    Sheet drivers;
    Sheet features = {examine_hugepages(runtime.settings.hugepages), examine_locked_memory(),
                      examine_numa()};
    for (const link::Driver &driver : link::drivers()) {
        const auto named =
            std::ranges::find(runtime.devices, driver.name, &ConfiguredDevice::driver);
        Devargs none;
        for (Readings &row : named != runtime.devices.end()
                                 ? named->device->examine(driver.name)
                                 : driver.configure(none)->examine(driver.name))
            (row.fields.front().text == driver.name ? drivers : features).push_back(std::move(row));
        if (named != runtime.devices.end())
            append_rows(features, named->device->examine_in_use());
    }
    for (const link::OptionalDriver &driver : link::optional_drivers())
        if (std::ranges::count(link::drivers(), driver.name, &link::Driver::name) == 0)
            drivers.push_back(lacking(driver.name, "this build leaves it out", driver.remedy));
    append_rows(drivers, std::move(features));
    return drivers;
}

} // namespace

Listing::Listing(const Runtime &runtime) : runtime_(runtime)
{
    const std::scoped_lock lock(listings().mutex);
    listings().all.push_back(this);
}

Listing::~Listing()
{
    const std::scoped_lock lock(listings().mutex);
    std::erase(listings().all, this);
}

void Listing::add(std::shared_ptr<Desk> desk)
{
    const std::scoped_lock lock(desks_mutex_);
    desks_.push_back(std::move(desk));
}

void Listing::remove(const std::shared_ptr<Desk> &desk)
{
    const std::scoped_lock lock(desks_mutex_);
    std::erase(desks_, desk);
}

Sheet Listing::report(const Runtime *only, weft_topic topic)
{
    Sheet rows;
    std::vector<std::shared_ptr<Desk>> desks;
    std::unique_lock lock(listings().mutex);
    for (const Listing *listing : listings().all) {
        if (only && only != &listing->runtime_)
            continue;
        if (topic == WEFT_TOPIC_HOST)
            return host_of(listing->runtime_);
        if (topic == WEFT_TOPIC_CONFIG)
            append_rows(rows, settings_of(listing->runtime_));
        const std::scoped_lock desks_lock(listing->desks_mutex_);
        desks.insert(desks.end(), listing->desks_.begin(), listing->desks_.end());
    }
    lock.unlock();
    std::ranges::sort(desks, {}, &Desk::number);
    return is_about_setup(topic) ? rows : Desk::ask(desks, topic);
}

} // namespace weft::core
