// SPDX-License-Identifier: BSD-3-Clause
#include "runtime/eal_options.hpp"

#include "runtime/limits.hpp"
#include "runtime/number.hpp"
#include "runtime/text.hpp"

#include <sched.h>

#include <algorithm>
#include <cstring>
#include <optional>
#include <sstream>

namespace weft {
namespace {

using Arguments = std::vector<std::string>;

/// getopt lets another short option follow -v in one word. Only -h could do the same.
Arguments without_bundles(Arguments arguments)
{
    for (std::string &argument : arguments)
        while (argument.starts_with("-v") && argument.size() > 2)
            argument.erase(1, 1);
    return arguments;
}

/// The value of the first of these options that is there; empty text if it takes none.
std::optional<std::string> find(const Arguments &arguments,
                                std::initializer_list<std::string_view> names)
{
    for (auto at = arguments.begin(); at != arguments.end(); ++at) {
        for (const std::string_view name : names) {
            const std::string joined = concat(name, name.starts_with("--") ? "=" : "");
            if (*at == name)
                return at + 1 == arguments.end() ? "" : at[1];
            if (at->starts_with(joined))
                return at->substr(joined.size());
        }
    }
    return std::nullopt;
}

cpu_set_t affinity()
{
    cpu_set_t cores{};
    sched_getaffinity(0, sizeof cores, &cores);
    return cores;
}

/// The cores that this thread could move to: its cpuset, which taskset does not narrow.
cpu_set_t usable_cores()
{
    const cpu_set_t before = affinity();
    cpu_set_t all;
    std::memset(&all, 0xff, sizeof all);
    sched_setaffinity(0, sizeof all, &all);
    const cpu_set_t usable = affinity();
    sched_setaffinity(0, sizeof before, &before);
    return usable;
}

std::string core_list(const cpu_set_t &cores)
{
    std::string list;
    for (unsigned core = 0; core < CPU_SETSIZE; ++core)
        if (CPU_ISSET(core, &cores))
            list += concat(list.empty() ? "" : ",", core);
    return list;
}

/// Numbers and ranges between commas. What does not parse is left for EAL to refuse.
void add_listed(std::vector<unsigned> &cores, const std::string &text)
{
    std::istringstream list(text);
    for (std::string range; std::getline(list, range, ',');) {
        std::erase_if(range, [](char letter) { return std::strchr(" \t()", letter) != nullptr; });
        const std::size_t dash = range.find('-');
        const auto first = parse_number<std::uint16_t>(range.substr(0, dash));
        const auto last = parse_number<std::uint16_t>(range.substr(dash + 1));
        for (unsigned core = first.value_or(1); first && last && core <= *last; ++core)
            cores.push_back(core);
    }
}

/// Hexadecimal digits, however many.
void add_masked(std::vector<unsigned> &cores, const std::string &text)
{
    const std::size_t digits = std::min<std::size_t>(text.find_last_not_of(" \t") + 1, CPU_SETSIZE);
    for (unsigned core = 0; core / 4 < digits; ++core) {
        const char digit[] = {text[digits - 1 - core / 4], '\0'};
        if ((std::strtoul(digit, nullptr, 16) >> core % 4 & 1) != 0)
            cores.push_back(core);
    }
}

/// The value of --lcores, without the lcores that stand before an `@`.
std::string without_lcores(std::string map)
{
    for (std::size_t at = 0; (at = map.find('@')) != std::string::npos;) {
        const std::size_t before =
            at != 0 && map[at - 1] == ')' ? map.rfind('(', at) : map.rfind(',', at);
        const std::size_t start = before == std::string::npos ? 0 : before;
        map.replace(start, at + 1 - start, ",");
    }
    return map;
}

/// A set in brackets needs only one usable core.
std::string without_usable_sets(std::string map, const cpu_set_t &usable)
{
    for (std::size_t at = 0; (at = map.find('(', at)) != std::string::npos; ++at) {
        const std::size_t length = map.find(')', at) - at;
        std::vector<unsigned> cores;
        add_listed(cores, map.substr(at, length));
        if (std::ranges::any_of(cores, [&](unsigned core) { return CPU_ISSET(core, &usable); }))
            map.erase(at, length);
    }
    return map;
}

std::vector<unsigned> needed_cores(const Arguments &arguments, const cpu_set_t &usable)
{
    const auto value_of = [&](std::string_view name) {
        return find(arguments, {name}).value_or("");
    };
    std::vector<unsigned> cores;
    add_listed(cores, value_of("-l"));
    add_listed(cores, without_usable_sets(without_lcores(value_of("--lcores")), usable));
    add_masked(cores, value_of("-c"));
    // Service lcores are cores too, unless they have been placed.
    if (!find(arguments, {"--lcores"})) {
        add_listed(cores, value_of("-S"));
        add_masked(cores, value_of("-s"));
    }
    return cores;
}

Result<> check_survivable(const Arguments &arguments)
{
    for (const std::string &argument : arguments)
        if (argument.starts_with("-h") ||
            (argument.size() > 3 && std::string("--help").starts_with(argument)))
            return Error{WEFT_ERR_INVALID, "--help stands among EAL's options; put it after `--` "
                                           "for this program's help, or run dpdk-testpmd --help "
                                           "for EAL's"};

    for (const std::string &argument : arguments)
        if (argument == "help" || argument.ends_with("=help"))
            return Error{
                WEFT_ERR_INVALID,
                "EAL would end the process after its help on that option; ask dpdk-testpmd for it"};

    // EAL panics if it cannot pin a thread.
    const cpu_set_t usable = usable_cores();
    for (const unsigned core : needed_cores(arguments, usable))
        if (!CPU_ISSET(core, &usable))
            return make_error(WEFT_ERR_INVALID, "EAL's options name core ", core,
                              ", which this process cannot use; choose from ", core_list(usable),
                              ", or put several lcores on a core with --lcores");
    return {};
}

/// This process's, if a launcher of parallel jobs has started it.
std::optional<std::uint32_t> launchers_rank()
{
    for (const char *name : {"PMIX_RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK"})
        if (const char *value = std::getenv(name))
            return parse_number<std::uint32_t>(value);
    return std::nullopt;
}

/// What makes EAL start for any user, beside other runs, without threads or pinning.
Arguments defaults_for(const Arguments &given)
{
    Arguments defaults;
    const auto unless = [&](std::initializer_list<std::string_view> names, std::string option) {
        if (!find(given, names))
            defaults.push_back(std::move(option));
    };
    unless({"-l", "-c", "--lcores"}, concat("--lcores=0@(", core_list(affinity()), ")"));
    unless({"--telemetry", "--no-telemetry"}, "--no-telemetry");
    // Or ranks would race for one socket's name, and get numbers that say nothing.
    if (const auto rank = launchers_rank(); rank && find(given, {"--telemetry"}))
        unless({"--file-prefix", "--proc-type"}, concat("--file-prefix=rank", *rank));
    unless({"--in-memory", "--no-shconf", "--file-prefix", "--proc-type"}, "--no-shconf");
    if (const auto level = find(given, {"--log-level"}); !level || level->starts_with("weft")) {
        // It warns that no one uses its old interface. Of these two, the first counts.
        if (find(given, {"--telemetry"}))
            defaults.emplace_back("--log-level=lib.telemetry:error");
        defaults.emplace_back("--log-level=lib.*:warning");
    }

    const bool wants_pci = find(given, {"-a", "--allow", "-b", "--block"}).has_value();
    if (!wants_pci)
        unless({"--no-pci"}, "--no-pci");

    // EAL cannot be retried, so it is not left to find out that hugepages are lacking. Weft's own
    // pools map them directly.
    const bool wants_hugepages =
        wants_pci || find(given, {"--in-memory", "--socket-mem", "--socket-limit", "--huge-dir",
                                  "--huge-unlink", "--legacy-mem", "--single-file-segments",
                                  "--match-allocations", "--proc-type"});
    if (!wants_hugepages)
        unless({"--no-huge"}, "--no-huge");
    if (!wants_hugepages || find(given, {"--no-huge"}))
        unless({"-m", "--socket-mem"}, concat("-m", default_eal_heap()));
    else // Without it, runs would share the names of their hugepage files.
        unless({"--in-memory", "--file-prefix", "--proc-type", "--huge-unlink", "--legacy-mem"},
               "--in-memory");
    return defaults;
}

} // namespace

Result<EalOptions> EalOptions::from(std::span<char *const> given)
{
    constexpr std::string_view vdev = "--vdev=";
    EalOptions options;
    Arguments theirs;
    for (std::size_t at = 0; at < given.size(); ++at) {
        std::string argument = given[at];
        if (argument == "--vdev" && at + 1 < given.size())
            argument = concat(vdev, given[++at]);
        if (argument.starts_with(concat(vdev, "weft")))
            options.devices.push_back(argument.substr(vdev.size()));
        else
            theirs.push_back(std::move(argument));
    }
    const Arguments understood = without_bundles(theirs);
    if (const Result<> survivable = check_survivable(understood); !survivable)
        return survivable.error();

    options.customised = !theirs.empty();
    options.hugepages = !find(understood, {"--no-huge"});
    options.arguments = defaults_for(understood);
    if (find(options.arguments, {"-m"}))
        options.heap = default_eal_heap() << 20;
    options.arguments.insert(options.arguments.end(), theirs.begin(), theirs.end());
    return options;
}

} // namespace weft
