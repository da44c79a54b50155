// SPDX-License-Identifier: BSD-3-Clause
#include "sweep.hpp"

#include "report.hpp"

namespace testpmd {

weft::Result<> sweep(const Options &options, const Starter &start, bool reports)
{
    Report report(options);
    for (Test test = options.test; const std::uint64_t size : options.sizes) {
        test.size = size;
        weft::Result<Run> run = start(test);
        if (!run)
            return run.error();
        weft::Result<> outcome;
        while (outcome && !run->is_over()) {
            outcome = run->step();
            if (const auto period = run->take_period(options.stats_period); period && reports)
                outcome = outcome ? report.print(*period, Span::period) : outcome;
        }
        // Hours of watching are not lost with the peer.
        if (reports && (outcome || options.is_watched()))
            if (weft::Result<> printed = report.print(run->total(), Span::total); !printed)
                return printed;
        if (!outcome || run->was_interrupted())
            return outcome;
    }
    return {};
}

} // namespace testpmd
