// SPDX-License-Identifier: BSD-3-Clause
#include "report.hpp"

#include <rte_cycles.h>

#include <cinttypes>
#include <utility>

namespace testpmd {
namespace {

constexpr std::string_view span_names[] = {"total", "period", "partial"};

struct Percentile {
    const char *key;
    const char *column;
    double fraction;
};

constexpr Percentile percentiles[] = {
    {"p50_usec", "p50", 0.5},
    {"p99_usec", "p99", 0.99},
    {"p999_usec", "p99.9", 0.999},
    {"max_usec", "max", 1},
};

struct Figures {
    explicit Figures(const Measurement &measurement)
        : usec(measurement.elapsed.count() * 1e6 / static_cast<double>(measurement.work.steps)),
          mmsg_per_s(static_cast<double>(measurement.work.messages) / measurement.elapsed.count() /
                     1e6),
          gb_per_s(mmsg_per_s * static_cast<double>(measurement.test.size) / 1e3)
    {
    }

    double usec;
    double mmsg_per_s;
    double gb_per_s;
};

/// A trip's ticks in the unit of `usec`, which may be half a trip.
double step_usec(const Test &test, std::uint64_t ticks)
{
    return static_cast<double>(ticks) * 1e6 /
           static_cast<double>(rte_get_tsc_hz() * test.mode->work(test, 1).steps);
}

/// One value of a record, as each format writes it.
struct Cell {
    std::string_view key;
    std::string json;
    std::string csv = json;
};

Cell text_cell(std::string_view key, std::string_view text)
{
    return {key, json_string(text), csv_field(text)};
}

Cell flag_cell(std::string_view key, bool flag) { return {key, flag ? "true" : "false"}; }
Cell whole_cell(std::string_view key, std::uint64_t value) { return {key, std::to_string(value)}; }
Cell real_cell(std::string_view key, double value) { return {key, formatted("%.6g", value)}; }

Cell histogram_cell(const Measurement &measurement)
{
    std::string json;
    std::string csv;
    for (const Histogram::Bar &bar : measurement.trips.bars()) {
        const double below = step_usec(measurement.test, bar.below);
        extend(json, ", ", formatted("[%.6g, %" PRIu64 "]", below, bar.count));
        extend(csv, " ", formatted("%.6g:%" PRIu64, below, bar.count));
    }
    return {"histogram", '[' + json + ']', csv};
}

std::vector<Cell> cells_of(const Measurement &measurement, Span span, bool histogram)
{
    const Test &test = measurement.test;
    const Figures figures(measurement);
    std::vector<Cell> cells;
    cells.push_back(text_cell("mode", test.mode->name));
    cells.push_back(text_cell("op", name_of(test.op)));
    cells.push_back(text_cell("driver", measurement.driver));
    cells.push_back(whole_cell("size", test.size));
    cells.push_back(whole_cell("burst", test.burst));
    cells.push_back(whole_cell("depth", test.depth));
    cells.push_back(whole_cell("procs", test.procs));
    cells.push_back(flag_cell("pool", test.pool));
    cells.push_back(flag_cell("touch", test.handling == Handling::touch));
    cells.push_back(flag_cell("verify", test.handling == Handling::verify));
    cells.push_back(text_cell("span", span_names[static_cast<std::size_t>(span)]));
    cells.push_back(whole_cell("count", measurement.count));
    cells.push_back(real_cell("seconds", measurement.elapsed.count()));
    cells.push_back(real_cell("usec", figures.usec));
    for (const auto &[key, column, fraction] : percentiles)
        cells.push_back(
            measurement.trips.count() == 0
                ? Cell{key, "null", ""}
                : real_cell(key, step_usec(test, measurement.trips.quantile(fraction))));
    cells.push_back(real_cell("mmsg_per_s", figures.mmsg_per_s));
    cells.push_back(real_cell("gb_per_s", figures.gb_per_s));
    cells.push_back(whole_cell("errors", measurement.errors));
    if (histogram)
        cells.push_back(histogram_cell(measurement));
    return cells;
}

struct Lines {
    std::string heading;
    std::string row;
};

Lines as_json(std::span<const Cell> cells)
{
    std::string members;
    for (const Cell &cell : cells)
        extend(members, ", ", json_string(cell.key) + ": " + cell.json);
    return {"", '{' + members + "}\n"};
}

Lines as_csv(std::span<const Cell> cells)
{
    Lines lines;
    for (const Cell &cell : cells) {
        extend(lines.heading, ",", cell.key);
        extend(lines.row, ",", cell.csv);
    }
    return {lines.heading + '\n', lines.row + '\n'};
}

std::string title_of(const Measurement &measurement)
{
    const Test &test = measurement.test;
    const std::string name(test.mode->name);
    return (test.mode->prepare ? name + " on " + std::to_string(test.procs) + " processes"
                               : std::string(name_of(test.op)) + " " + name) +
           " over " + printable(measurement.driver) +
           " (usec: " + std::string(test.mode->step(test)) + ")\n";
}

Lines as_table(const Measurement &measurement, Span span, const Options &options)
{
    const Figures figures(measurement);
    Lines lines{title_of(measurement), ""};
    const auto column = [&](int width, const char *name, const std::string &value) {
        lines.heading += formatted(" %*s", width, name);
        lines.row += formatted(" %*s", width, value.c_str());
    };
    const auto figure = [&](const char *name, double value) {
        column(9, name, formatted("%.3f", value));
    };
    if (options.is_watched())
        column(7, "span", std::string(span_names[static_cast<std::size_t>(span)]));
    column(5, "size", amount_text(measurement.test.size));
    column(10, "count", std::to_string(measurement.count));
    figure("usec", figures.usec);
    if (measurement.trips.count() > 0)
        for (const auto &[key, name, fraction] : percentiles)
            figure(name, step_usec(measurement.test, measurement.trips.quantile(fraction)));
    figure("Mmsg/s", figures.mmsg_per_s);
    figure("GB/s", figures.gb_per_s);
    column(6, "errors", std::to_string(measurement.errors));
    return {lines.heading + '\n', lines.row + '\n'};
}

} // namespace

std::string histogram_text(const Measurement &measurement)
{
    constexpr double widest = 40;
    const auto all = static_cast<double>(measurement.trips.count());
    std::string text;
    std::uint64_t sum = 0;
    for (const Histogram::Bar &bar : measurement.trips.bars()) {
        sum += bar.count;
        const auto width = static_cast<std::size_t>(widest * static_cast<double>(bar.count) / all);
        text += formatted(
            "%12.3f %12" PRIu64 " %9.4f%% %s\n", step_usec(measurement.test, bar.below), bar.count,
            100 * static_cast<double>(sum) / all, std::string(width + 1, '#').c_str());
    }
    return text.empty() ? ""
                        : formatted("%12s %12s %10s\n", "below usec", "trips", "so far") + text;
}

weft::Result<> Report::print(const Measurement &measurement, Span span)
{
    if (measurement.count == 0)
        return {};
    const Format format = options_.format;
    const std::vector<Cell> cells = cells_of(measurement, span, options_.histogram);
    const Lines lines = format == Format::json  ? as_json(cells)
                        : format == Format::csv ? as_csv(cells)
                                                : as_table(measurement, span, options_);
    if (std::exchange(heading_, lines.heading) != lines.heading)
        std::fputs(lines.heading.c_str(), stdout);
    std::fputs(lines.row.c_str(), stdout);
    if (format == Format::table && options_.histogram && span != Span::period)
        std::fputs(histogram_text(measurement).c_str(), aside());
    if (std::fflush(stdout) != 0 || std::ferror(stdout))
        return system_error("write the results");
    return {};
}

std::FILE *Report::aside()
{
    if (options_.format != Format::table)
        return stderr;
    heading_.clear();
    return stdout;
}

} // namespace testpmd
