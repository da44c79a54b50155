// SPDX-License-Identifier: BSD-3-Clause
#include "report.hpp"

#include <cinttypes>
#include <cstdio>
#include <utility>

namespace testpmd {
namespace {

struct Figures {
    double usec;
    double mmsg_per_s;
    double gb_per_s;
};

Figures figures_of(const Measurement &measurement)
{
    const double seconds = measurement.elapsed.count();
    const double per_second = static_cast<double>(measurement.work.messages) / seconds;
    return {
        .usec = seconds * 1e6 / static_cast<double>(measurement.work.steps),
        .mmsg_per_s = per_second / 1e6,
        .gb_per_s = per_second * static_cast<double>(measurement.test.size) / 1e9,
    };
}

const char *json_flag(bool flag) { return flag ? "true" : "false"; }

void print_json(const Measurement &measurement)
{
    const Test &test = measurement.test;
    const Figures figures = figures_of(measurement);
    std::printf(R"({"mode": %s, "op": %s, "driver": %s, )", json_string(test.mode->name).c_str(),
                json_string(name_of(test.op)).c_str(), json_string(measurement.driver).c_str());
    std::printf(R"("size": %)" PRIu64 R"(, "burst": %)" PRIu64 R"(, "depth": %)" PRIu64 ", ",
                test.size, test.burst, test.depth);
    std::printf(R"("procs": %)" PRIu64 ", ", test.procs);
    std::printf(R"("pool": %s, "touch": %s, "verify": %s, )", json_flag(test.pool),
                json_flag(test.handling == Handling::touch),
                json_flag(test.handling == Handling::verify));
    std::printf(R"("count": %)" PRIu64 R"(, "usec": %.6g, "mmsg_per_s": %.6g, "gb_per_s": %.6g, )",
                measurement.count, figures.usec, figures.mmsg_per_s, figures.gb_per_s);
    std::printf("\"errors\": %" PRIu64 "}\n", measurement.errors);
}

void print_heading(const Measurement &measurement)
{
    const Mode &mode = *measurement.test.mode;
    const std::string name(mode.name);
    const std::string title =
        mode.prepare ? name + " on " + std::to_string(measurement.test.procs) + " processes"
                     : std::string(name_of(measurement.test.op)) + " " + name;
    std::printf("%s over %s (usec: %s)\n", title.c_str(), printable(measurement.driver).c_str(),
                std::string(mode.step(measurement.test)).c_str());
    std::printf("%10s %12s %10s %10s %8s\n", "size", "usec", "Mmsg/s", "GB/s", "errors");
}

void print_row(const Measurement &measurement)
{
    const Figures figures = figures_of(measurement);
    std::printf("%10s %12.3f %10.3f %10.3f %8" PRIu64 "\n",
                amount_text(measurement.test.size).c_str(), figures.usec, figures.mmsg_per_s,
                figures.gb_per_s, measurement.errors);
}

} // namespace

weft::Result<> Report::print(const Measurement &measurement)
{
    switch (format_) {
    case Format::table:
        if (!std::exchange(headed_, true))
            print_heading(measurement);
        print_row(measurement);
        break;
    case Format::json:
        print_json(measurement);
        break;
    }
    if (std::fflush(stdout) != 0)
        return system_error("write the results");
    return {};
}

} // namespace testpmd
