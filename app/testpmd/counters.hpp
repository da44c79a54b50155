// SPDX-License-Identifier: BSD-3-Clause
// The library's reports as text, counted from the last `clear stats`.
#pragma once

#include <weft/telemetry.hpp>

#include <map>

namespace testpmd {

class Counters {
public:
    explicit Counters(weft::Endpoint &endpoint) : endpoint_(endpoint) {}

    /// A paragraph for each row, which starts with `noun`.
    weft::Result<std::string> text(weft::Topic topic, std::string_view noun) const;
    weft::Result<> clear();

private:
    std::string value_of(weft::Topic topic, const weft::Row &row, const weft::Field &field) const;

    weft::Endpoint &endpoint_;
    std::map<weft::Topic, weft::Report> cleared_;
};

} // namespace testpmd
