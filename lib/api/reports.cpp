// SPDX-License-Identifier: BSD-3-Clause
// The C ABI: reports.
#include "api/entry.hpp"
#include "runtime/text.hpp"
#include "telemetry/worker_registry.hpp"
#include "telemetry/worker_stats.hpp"

using namespace weft;
using namespace weft::core;

namespace {

/// The C view of a table.
struct OwnedReport : weft_report {
    explicit OwnedReport(StatsTable taken) : weft_report{}, table(std::move(taken))
    {
        for (const StatsRow &row : table)
            for (const StatsField &field : row.fields)
                all_fields.push_back({field.name, field.text.c_str(), field.value, field.kind});
        const weft_field *next = all_fields.data();
        for (const StatsRow &row : table)
            all_rows.push_back(
                {row.id, std::exchange(next, next + row.fields.size()), row.fields.size()});
        rows = all_rows.data();
        row_count = all_rows.size();
    }

    StatsTable table;
    std::vector<weft_field> all_fields;
    std::vector<weft_row> all_rows;
};

Result<> take_report(const Runtime &runtime, Worker *worker, int topic, weft_report **report)
{
    if (topic < WEFT_TOPIC_WORKERS || topic > WEFT_TOPIC_PATHS)
        return make_error(WEFT_ERR_INVALID, "there is no topic {}; telemetry.h lists them", topic);
    runtime.check_not_inherited();
    const auto chosen = static_cast<weft_topic>(topic);
    if (!worker || is_about_setup(chosen)) {
        *report = new OwnedReport(WorkerRegistry::report(&runtime, chosen));
        return {};
    }
    const WorkerGuard guard(*worker);
    *report = new OwnedReport(WorkerStats::of(*worker).report(chosen));
    return {};
}

} // namespace

weft_status weft_worker_report(weft_worker *worker, weft_topic topic, weft_report **report)
{
    return guarded({worker, report}, [&] {
        return take_report(unwrap(worker).runtime, &unwrap(worker), topic, report);
    });
}

weft_status weft_runtime_report(weft_runtime *runtime, weft_topic topic, weft_report **report)
{
    return guarded({runtime, report},
                   [&] { return take_report(unwrap(runtime), nullptr, topic, report); });
}

void weft_report_free(weft_report *report) { delete static_cast<OwnedReport *>(report); }
