// SPDX-License-Identifier: BSD-3-Clause
#include "telemetry/worker_registry.hpp"

#include "core/runtime.hpp"
#include "runtime/host.hpp"
#include "telemetry/report_mailbox.hpp"
#include "telemetry/worker_stats.hpp"

#include <mutex>

namespace weft::core {
namespace {

struct Registries {
    std::mutex mutex;
    std::vector<const WorkerRegistry *> all;
};

/// Never destroyed: DPDK's telemetry threads run on while the process exits.
Registries &registries()
{
    static Registries *const of_process = (register_telemetry_commands(), new Registries);
    return *of_process;
}

void append_rows(StatsTable &rows, StatsTable more)
{
    std::ranges::move(more, std::back_inserter(rows));
}

StatsTable settings_of(const Runtime &runtime)
{
    StatsTable rows;
    const auto add = [&](std::string_view device, const StatsRow &keys) {
        StatsRow &row = rows.emplace_back().text("device", device);
        // The RDMA drivers have a key of that name.
        for (StatsField key : keys.fields) {
            key.name = key.name == std::string_view("device") ? "card" : key.name;
            row.fields.push_back(std::move(key));
        }
    };
    add("weft_engine0", runtime.settings.keys);
    for (const ConfiguredDevice &device : runtime.devices)
        add(device.name, device.keys);
    return rows;
}

StatsTable host_of(const Runtime &runtime)
{
    StatsTable drivers;
    StatsTable features = {probe_hugepages(runtime.settings.hugepages), probe_locked_memory(),
                           probe_numa()};
    for (const link::Driver &driver : link::drivers()) {
        const auto named =
            std::ranges::find(runtime.devices, driver.name, &ConfiguredDevice::driver);
        Devargs none;
        for (StatsRow &row : named != runtime.devices.end()
                                 ? named->device->probe(driver.name)
                                 : driver.configure(none)->probe(driver.name))
            (row.fields.front().text == driver.name ? drivers : features).push_back(std::move(row));
        if (named != runtime.devices.end())
            append_rows(features, named->device->probe_in_use());
    }
    for (const link::OptionalDriver &driver : link::optional_drivers())
        if (std::ranges::count(link::drivers(), driver.name, &link::Driver::name) == 0)
            drivers.push_back(lacking(driver.name, "this build leaves it out", driver.remedy));
    append_rows(drivers, std::move(features));
    return drivers;
}

} // namespace

WorkerRegistry::WorkerRegistry(const Runtime &runtime) : runtime_(runtime)
{
    const std::scoped_lock lock(registries().mutex);
    registries().all.push_back(this);
}

WorkerRegistry::~WorkerRegistry()
{
    const std::scoped_lock lock(registries().mutex);
    std::erase(registries().all, this);
}

std::unique_ptr<WorkerMonitor> WorkerRegistry::watch(Worker &worker)
{
    return std::make_unique<WorkerStats>(worker, *this);
}

void WorkerRegistry::add(std::shared_ptr<ReportMailbox> mailbox)
{
    const std::scoped_lock lock(mailboxes_mutex_);
    mailboxes_.push_back(std::move(mailbox));
}

void WorkerRegistry::remove(const std::shared_ptr<ReportMailbox> &mailbox)
{
    const std::scoped_lock lock(mailboxes_mutex_);
    std::erase(mailboxes_, mailbox);
}

StatsTable WorkerRegistry::report(const Runtime *only, weft_topic topic)
{
    StatsTable rows;
    std::vector<std::shared_ptr<ReportMailbox>> mailboxes;
    std::unique_lock lock(registries().mutex);
    for (const WorkerRegistry *registry : registries().all) {
        if (only && only != &registry->runtime_)
            continue;
        if (topic == WEFT_TOPIC_HOST)
            return host_of(registry->runtime_);
        if (topic == WEFT_TOPIC_CONFIG)
            append_rows(rows, settings_of(registry->runtime_));
        const std::scoped_lock mailboxes_lock(registry->mailboxes_mutex_);
        mailboxes.insert(mailboxes.end(), registry->mailboxes_.begin(), registry->mailboxes_.end());
    }
    lock.unlock();
    std::ranges::sort(mailboxes, {}, &ReportMailbox::number);
    return is_about_setup(topic) ? rows : ReportMailbox::ask(mailboxes, topic);
}

} // namespace weft::core
