// SPDX-License-Identifier: BSD-3-Clause
/// @file
/// The C++ wrapper over telemetry.h.
#pragma once

#include <weft/telemetry.h>
#include <weft/weft.hpp>

#include <string_view>

namespace weft {

using Topic = weft_topic;
using Field = weft_field;

/// One row of a Report. It is a view, and is valid only as long as the Report.
class Row {
public:
    explicit Row(const weft_row &row) : row_(&row) {}

    std::uint64_t id() const { return row_->id; }
    std::span<const Field> fields() const { return {row_->fields, row_->field_count}; }

    /// Returns the named field, or null if the row has no such field.
    const Field *find(std::string_view name) const
    {
        for (const Field &field : fields())
            if (field.name == name)
                return &field;
        return nullptr;
    }

    /// Returns the named field's value, or 0 if the row has no such field.
    std::uint64_t value(std::string_view name) const
    {
        const Field *field = find(name);
        return field ? field->value : 0;
    }

    /// Returns the named field's text, which is empty if the row has no such field.
    std::string_view text(std::string_view name) const
    {
        const Field *field = find(name);
        return field ? field->text : "";
    }

private:
    const weft_row *row_;
};

/// A snapshot on one topic, which you can iterate over as a range of rows.
class Report {
public:
    /// Reports on one worker. Call it on the thread that uses the worker.
    static Result<Report> of(Worker &worker, Topic topic)
    {
        return take(weft_worker_report, worker.handle(), topic);
    }
    /// Reports on the endpoint's worker.
    static Result<Report> of(Endpoint &endpoint, Topic topic)
    {
        return take(weft_worker_report, weft_endpoint_worker(endpoint.handle()), topic);
    }
    /// Reports on all workers. Call it from a thread that polls none of them.
    static Result<Report> of(Runtime &runtime, Topic topic)
    {
        return take(weft_runtime_report, runtime.handle(), topic);
    }

    auto begin() const { return rows_.begin(); }
    auto end() const { return rows_.end(); }
    std::size_t size() const { return rows_.size(); }
    bool empty() const { return rows_.empty(); }
    const Row &operator[](std::size_t index) const { return rows_[index]; }

private:
    explicit Report(weft_report *report)
        : handle_(report), rows_(report->rows, report->rows + report->row_count)
    {
    }

    static Result<Report> take(auto call, auto *source, Topic topic)
    {
        weft_report *report = nullptr;
        if (const Status status = call(source, topic, &report); status < 0)
            return detail::last_error(status);
        return Report(report);
    }

    detail::Handle<weft_report, weft_report_free> handle_;
    std::vector<Row> rows_;
};

} // namespace weft
