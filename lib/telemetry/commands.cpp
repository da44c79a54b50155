// SPDX-License-Identifier: BSD-3-Clause
// Reports as replies of DPDK's telemetry, which silently drops or cuts what passes its limits.

#include "runtime/number.hpp"
#include "runtime/text.hpp"
#include "telemetry/worker_registry.hpp"

#include <rte_telemetry.h>
#include <rte_version.h>

#include <sstream>

namespace weft::core {
namespace {

/// Of the 16K of a reply, less the command and the page's own entries.
constexpr std::size_t page_bytes = (std::size_t{16} << 10) - 256;
constexpr std::size_t page_rows = RTE_TEL_MAX_DICT_ENTRIES - 2;
constexpr std::size_t max_string_length = RTE_TEL_MAX_STRING_LEN - 1;
/// So that any one row fits a page.
constexpr unsigned most_pieces = 8;
/// Quotes, a colon and a comma.
constexpr std::size_t punctuation = 6;

// Each returns the bytes that it adds to the JSON, or a few more.

std::size_t add_number(rte_tel_data &dict, const char *name, std::uint64_t value)
{
#if RTE_VERSION >= RTE_VERSION_NUM(23, 3, 0, 0)
    rte_tel_data_add_dict_uint(&dict, name, value);
#else
    rte_tel_data_add_dict_u64(&dict, name, value);
#endif
    return fmt::format("{}{}", name, value).size() + punctuation;
}

/// A long text goes on in NAME_2, NAME_3 and so on.
std::size_t add_text(rte_tel_data &dict, const char *name, std::string_view text)
{
    // DPDK drops control characters, and uses bytes past ASCII as a negative index.
    std::string rest = escape(text);
    std::size_t bytes = 0;
    for (unsigned number = 1; !rest.empty() && number <= most_pieces; ++number) {
        std::size_t length = std::min(rest.size(), max_string_length);
        if (const std::size_t space = rest.rfind(' ', length - 1);
            length < rest.size() && space != std::string::npos && space > length / 2)
            length = space + 1;
        const std::string key = number == 1 ? name : fmt::format("{}_{}", name, number);
        const std::string piece = rest.substr(0, length);
        rest.erase(0, length);
        rte_tel_data_add_dict_string(&dict, key.c_str(), piece.c_str());
        const auto escaped = std::ranges::count(piece, '"') + std::ranges::count(piece, '\\');
        bytes += key.size() + length + static_cast<std::size_t>(escaped) + punctuation;
    }
    return bytes;
}

/// Writes as many rows from `first` on as fit, and returns the number of the next. An array cannot
/// hold dictionaries, so each row stands under its number.
std::size_t write_page(const StatsTable &rows, std::size_t first, rte_tel_data &reply)
{
    rte_tel_data_start_dict(&reply);
    add_number(reply, "rows", rows.size());
    std::size_t next = first;
    for (std::size_t bytes = 0; next < rows.size() && next - first < page_rows; ++next) {
        std::unique_ptr<rte_tel_data, void (*)(rte_tel_data *)> row(rte_tel_data_alloc(),
                                                                    rte_tel_data_free);
        if (!row)
            break;
        rte_tel_data_start_dict(row.get());
        const std::string key = std::to_string(next);
        bytes += key.size() + punctuation;
        for (const StatsField &field : rows[next].fields)
            bytes += field.kind == WEFT_FIELD_TEXT ? add_text(*row, field.name, field.text)
                                                   : add_number(*row, field.name, field.value);
        if (bytes > page_bytes)
            break;
        rte_tel_data_add_dict_container(&reply, key.c_str(), row.release(), 0);
    }
    if (next < rows.size())
        add_number(reply, "next", next);
    return next;
}

void write_error(std::string_view why, rte_tel_data &reply)
{
    rte_tel_data_start_dict(&reply);
    add_text(reply, "error", why);
}

struct TelemetryCommand {
    std::string_view name;
    weft_topic topic;
    std::string_view help;
};

constexpr TelemetryCommand telemetry_commands[] = {
    {"/weft/workers", WEFT_TOPIC_WORKERS, "each worker's state and totals"},
    {"/weft/links", WEFT_TOPIC_LINKS, "each link's counters"},
    {"/weft/peers", WEFT_TOPIC_PEERS, "each connection's counters"},
    {"/weft/paths", WEFT_TOPIC_PATHS, "each network path of each connection"},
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
