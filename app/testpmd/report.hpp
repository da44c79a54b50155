// SPDX-License-Identifier: BSD-3-Clause
// Results on standard output.
#pragma once

#include "measurement.hpp"
#include "options.hpp"

namespace testpmd {

class Report {
public:
    explicit Report(Format format) : format_(format) {}

    /// Prints one line at once. A table's first has the heading before it.
    weft::Result<> print(const Measurement &measurement);

private:
    Format format_;
    bool headed_ = false;
};

} // namespace testpmd
