// SPDX-License-Identifier: BSD-3-Clause
#include "counters.hpp"

#include "text.hpp"

namespace testpmd {

weft::Result<std::string> Counters::text(weft::Topic topic, std::string_view noun) const
{
    const weft::Report report = WEFT_TRY(weft::Report::of(endpoint_, topic));
    std::string text;
    for (const weft::Row &row : report) {
        std::vector<std::string> cells;
        for (const weft::Field &field : row.fields())
            cells.push_back(field.name + (": " + value_of(topic, row, field)));
        text += paragraph(noun, cells);
    }
    return text;
}

std::string Counters::value_of(weft::Topic topic, const weft::Row &row,
                               const weft::Field &field) const
{
    if (field.kind == WEFT_FIELD_TEXT)
        return printable(field.text);
    const auto cleared = cleared_.find(topic);
    if (field.kind == WEFT_FIELD_COUNT && cleared != cleared_.end())
        for (const weft::Row &earlier : cleared->second)
            if (earlier.id() == row.id())
                return std::to_string(field.value - earlier.value(field.name));
    return std::to_string(field.value);
}

weft::Result<> Counters::clear()
{
    for (const weft::Topic topic : {WEFT_TOPIC_WORKERS, WEFT_TOPIC_LINKS, WEFT_TOPIC_PEERS,
                                    WEFT_TOPIC_PATHS, WEFT_TOPIC_QUEUES}) {
        cleared_.insert_or_assign(topic, WEFT_TRY(weft::Report::of(endpoint_, topic)));
    }
    return {};
}

} // namespace testpmd
