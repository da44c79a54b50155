// SPDX-License-Identifier: BSD-3-Clause
#include "telemetry/totals.hpp"

#include "proto/connection.hpp"

namespace weft::core {
namespace {

struct Column {
    const char *name;
    weft_field_kind kind;
    std::uint64_t (*of)(const proto::Connection &);
};

using Of = const proto::Connection &;
constexpr weft_field_kind grows = WEFT_FIELD_COUNT;
constexpr weft_field_kind varies = WEFT_FIELD_LEVEL;

constexpr auto columns = std::to_array<Column>({
    {"sent", grows, [](Of at) { return at.sent.unanswered() + at.sent.read; }},
    {"sent_eager", grows, [](Of at) { return at.sent.eager; }},
    {"sent_segmented", grows, [](Of at) { return at.sent.segmented; }},
    {"sent_read", grows, [](Of at) { return at.sent.read; }},
    {"sent_granted", grows, [](Of at) { return at.sent.granted; }},
    {"received", grows, [](Of at) { return at.received; }},
    {"received_eager", grows,
     [](Of at) {
         return at.received - at.stats.received_segmented - at.stats.received_rendezvous;
     }},
    {"received_segmented", grows, [](Of at) { return at.stats.received_segmented; }},
    {"received_rendezvous", grows, [](Of at) { return at.stats.received_rendezvous; }},
    {"rma", grows, [](Of at) { return at.sent.rma; }},
    {"atomics", grows, [](Of at) { return at.sent.atomics; }},
    {"unexpected", grows, [](Of at) { return at.stats.unexpected; }},
    {"unexpected_bytes", grows, [](Of at) { return at.stats.unexpected_bytes; }},
    {"credit_stalls", grows, [](Of at) { return at.stats.credit_stalls; }},
    {"credit_refusals", grows, [](Of at) { return at.stats.credit_refusals; }},
    {"announced_for_credit", grows, [](Of at) { return at.stats.announced_for_credit; }},
    {"link_stalls", grows, [](Of at) { return at.stats.link_stalls; }},
    {"try_again", grows, [](Of at) { return at.stats.try_again; }},
    // Both are 0 by the time that a connection is forgotten.
    {"queued", varies, [](Of at) { return std::uint64_t{at.tx.backlog_length}; }},
    {"held", varies, [](Of at) { return static_cast<std::uint64_t>(at.stats.held); }},
});
static_assert(columns.size() == Totals::size);

} // namespace

void Totals::add(const proto::Connection &connection)
{
    for (std::size_t at = 0; at < size; ++at)
        values_[at] += columns[at].of(connection);
}

void Totals::add_counts(const proto::Connection &connection)
{
    for (std::size_t at = 0; at < size; ++at)
        if (columns[at].kind == WEFT_FIELD_COUNT)
            values_[at] += columns[at].of(connection);
}

void Totals::add(const Totals &other)
{
    for (std::size_t at = 0; at < size; ++at)
        values_[at] += other.values_[at];
}

void Totals::report(StatsRow &row) const
{
    for (std::size_t at = 0; at < size; ++at)
        row.fields.push_back({columns[at].name, columns[at].kind, values_[at], {}});
}

} // namespace weft::core
