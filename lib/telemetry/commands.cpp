// SPDX-License-Identifier: BSD-3-Clause
#include "telemetry/commands.hpp"

#include "runtime/number.hpp"
#include "runtime/telemetry_page.hpp"
#include "runtime/text.hpp"
#include "telemetry/worker_registry.hpp"

#include <rte_telemetry.h>

#include <sstream>

namespace weft::core {
namespace {

struct TelemetryCommand {
    std::string_view name;
    weft_topic topic;
    std::string_view help;
};

constexpr TelemetryCommand telemetry_commands[] = {
    {"/weft/workers", WEFT_TOPIC_WORKERS, "each worker's state and totals"},
    {"/weft/links", WEFT_TOPIC_LINKS, "each link's counters"},
    {"/weft/peers", WEFT_TOPIC_PEERS, "each connection's counters"},
    {"/weft/queues", WEFT_TOPIC_QUEUES, "how full each endpoint's queues are"},
    {"/weft/waits", WEFT_TOPIC_WAITS, "what is waiting, and for what"},
    {"/weft/config", WEFT_TOPIC_CONFIG, "the values of the --vdev keys"},
    {"/weft/host", WEFT_TOPIC_HOST, "what this host offers and lacks"},
};

struct Query {
    weft_topic topic;
    std::size_t first = 0;
    std::vector<std::pair<std::string, std::string>> filters = {};

    bool operator==(const Query &) const = default;
};

Result<Query> parse_query(weft_topic topic, const char *parameters)
{
    Query query{topic};
    std::istringstream words(parameters ? parameters : "");
    for (std::string word; std::getline(words, word, ',');) {
        const std::size_t equals = word.find('=');
        if (const auto first = parse_number<std::size_t>(word))
            query.first = *first;
        else if (equals != 0 && equals != std::string::npos)
            query.filters.emplace_back(word.substr(0, equals), word.substr(equals + 1));
        else
            return make_error(WEFT_ERR_INVALID,
                              "cannot read {}; give the number of the first row, or FIELD=VALUE",
                              quote(word, 32));
    }
    return query;
}

bool has_field(const StatsRow &row, std::string_view name, std::string_view value)
{
    return std::ranges::any_of(row.fields, [&](const StatsField &field) {
        return field.name == name &&
               (field.kind == WEFT_FIELD_TEXT ? field.text : std::to_string(field.value)) == value;
    });
}

StatsTable rows_for(const Query &query)
{
    StatsTable rows = WorkerRegistry::report(nullptr, query.topic);
    for (const auto &filter : query.filters)
        std::erase_if(rows, [&](const StatsRow &row) {
            // A worker that did not answer may have had such rows.
            return !has_field(row, filter.first, filter.second) &&
                   (filter.first == "worker" || !has_field(row, "state", "not polled"));
        });
    return rows;
}

void answer_query(Query query, rte_tel_data &reply)
{
    // Each client has a thread. Its next page comes from the same report, so none is torn.
    thread_local std::optional<Query> expected;
    thread_local StatsTable rows;
    if (std::exchange(expected, std::nullopt) != query)
        rows = rows_for(query);
    query.first = write_page(rows, query.first, reply);
    if (query.first < rows.size())
        expected = std::move(query);
    else
        rows = {};
}

int on_telemetry_command(const char *name, const char *parameters, rte_tel_data *reply) noexcept
try {
    const weft_topic topic =
        std::ranges::find(telemetry_commands, name, &TelemetryCommand::name)->topic;
    if (Result<Query> query = parse_query(topic, parameters))
        answer_query(std::move(*query), *reply);
    else
        write_error(query.error().message, *reply);
    return 0;
} catch (const std::exception &) {
    return -ENOMEM;
}

} // namespace

void register_telemetry_commands()
{
    for (const TelemetryCommand &command : telemetry_commands)
        rte_telemetry_register_cmd(
            std::string(command.name).c_str(), on_telemetry_command,
            fmt::format("Returns {}. Parameters: [first row][,FIELD=VALUE]...", command.help)
                .c_str());
}

} // namespace weft::core
