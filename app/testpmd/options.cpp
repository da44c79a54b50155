// SPDX-License-Identifier: BSD-3-Clause
#include "options.hpp"

#include "mode.hpp"

#include <getopt.h>

#include <algorithm>

namespace testpmd {
namespace {

using Outcome = weft::Result<>;

struct Option {
    const char *name;
    std::string_view value; ///< Its name in the usage text. Empty for a flag.
    const char *help;
};

constexpr Option known_options[] = {
    {"mode", "MODE", "what to measure"},
    {"op", "OP", "send (the default), write, read, fadd or call"},
    {"size", "N", "bytes in a message (default: a sweep from 8 to 4M)"},
    {"page", "N", "write or read those bytes as a list of shuffled pages of this size"},
    {"burst", "N", "messages posted in one call (default: 1)"},
    {"pool", "", "take buffers from the shared pool"},
    {"depth", "N", "keep N other receives posted ahead of the measured ones"},
    {"count", "N", "messages to send (default: as many as take 0.2 s)"},
    {"touch", "", "write the data before each send, and read it after each receive"},
    {"verify", "", "check every byte"},
    {"json", "", "print one JSON object a line"},
    {"csv", "", "print a heading, and one CSV record a line"},
    {"histogram", "", "print how pingpong's latencies are spread"},
    {"stats-period", "SECONDS", "print live rates at this interval, until Ctrl-C or --count"},
    {"interactive", "", "or -i: take commands at a prompt, where `help` lists them"},
    {"cmdline-file", "FILE", "take those commands from a file"},
    {"pair", "", "start both processes, each on its own core"},
    {"procs", "N", "start N processes, for allreduce, alltoall and incast"},
    {"listen", "HOST:PORT", "serve one run, with the parameters of the side that connects"},
    {"connect", "HOST:PORT", "measure with a listener"},
    {"info", "", "list what this host offers, and how to fix what it lacks"},
    {"check", "", "run checked traffic of every kind on each RDMA driver, and print a report"},
    {"timeout", "SECONDS",
     "how long --check waits for one kind of traffic (20), or a job for its ranks (300)"},
    {"check-from", "KIND", "run those kinds, from this one on, in this process"},
    {"help", "", "print this"},
};

constexpr std::pair<std::string_view, Role> roles[] = {
    {"pair", Role::pair},       {"procs", Role::procs}, {"listen", Role::listen},
    {"connect", Role::connect}, {"info", Role::info},   {"help", Role::help}};

std::string mode_names(bool two_sided_only = false)
{
    std::vector<std::string_view> names;
    for (const Mode *mode : all_modes())
        if (!two_sided_only || !mode->prepare)
            names.push_back(mode->name);
    return fmt::to_string(fmt::join(names, "|"));
}

Outcome set_amount(std::uint64_t &amount, Range range, std::string_view label,
                   std::string_view value)
{
    const std::optional<std::uint64_t> parsed = parse_amount(value);
    if (!parsed || !range.holds(*parsed))
        return invalid(
            "{} cannot be {}; give a whole number from {} to {} (it may end in K, M or G)", label,
            quote(value), amount_text(range.least), amount_text(range.most));
    amount = *parsed;
    return {};
}

/// Applies an option that the command `set` can change too. Errors call it `label`.
Outcome apply_setting(Options &options, std::string_view name, const std::string &label,
                      std::string_view value)
{
    Test &test = options.test;
    if (name == "size") {
        options.sizes.resize(1);
        return set_amount(options.sizes.front(), size_range, label, value);
    }
    if (name == "page")
        return set_amount(test.page, size_range, label, value);
    if (name == "burst")
        return set_amount(test.burst, burst_range, label, value);
    if (name == "depth")
        return set_amount(test.depth, depth_range, label, value);
    if (name == "count")
        return set_amount(options.count.emplace(), count_range, label, value);
    if (name == "mode") {
        test.mode = find_mode(value);
        if (!test.mode)
            return invalid("there is no mode {}; give --mode {}", quote(value), mode_names());
    } else if (name == "op") {
        const auto *const found = std::ranges::find(op_names, value);
        if (found == std::end(op_names))
            return invalid("there is no operation {}; give {} {}", quote(value), label,
                           fmt::join(op_names, "|"));
        test.op = static_cast<Op>(found - op_names);
    } else if (name == "stats-period") {
        options.stats_period = WEFT_TRY(parse_seconds(label, value));
    } else if (value != "on" && value != "off") {
        return invalid("{} cannot be {}; give on or off", label, quote(value));
    } else {
        (name == "pool"    ? test.pool
         : name == "touch" ? options.touches
                           : options.verifies) = value == "on";
    }
    return {};
}

Outcome apply(Options &options, std::string_view name, std::string_view value)
{
    const std::string label = fmt::format("--{}", name);
    if (const auto *role =
            std::ranges::find_if(roles, [&](auto &each) { return each.first == name; });
        role != std::end(roles)) {
        if (std::exchange(options.role, role->second) != Role::none && name != "help")
            return invalid(
                "{} is one too many; give one of --pair, --procs, --listen, --connect and --info",
                label);
        options.address = value;
        return name == "procs" ? set_amount(options.test.procs, procs_range, label, value)
                               : Outcome();
    }
    if (name == "json" || name == "csv") {
        const Format format = name == "json" ? Format::json : Format::csv;
        if (const Format before = std::exchange(options.format, format);
            before != Format::table && before != format)
            return invalid("--json and --csv exclude each other; give one of them");
    } else if (name == "cmdline-file") {
        if (std::exchange(options.cmdline_file, value))
            return invalid("--cmdline-file is given twice; join the files");
    } else if (name == "check") {
        options.check = true;
    } else if (name == "check-from") {
        options.check_from = value;
    } else if (name == "timeout") {
        options.timeout = WEFT_TRY(parse_seconds(label, value));
    } else if (name == "histogram" || name == "interactive") {
        (name == "histogram" ? options.histogram : options.interactive) = true;
    } else {
        return apply_setting(options, name, label, value);
    }
    return {};
}

weft::Error unknown_option(std::string_view word)
{
    std::vector<std::string_view> names;
    for (const Option &known : known_options)
        names.emplace_back(known.name);
    return invalid("unknown option {}; EAL's go before --, and after it come --{}", quote(word),
                   fmt::join(names, ", --"));
}

constexpr int first_code = 256; // Above the letters of short options.

std::vector<option> getopt_table()
{
    std::vector<option> table;
    for (int code = first_code; const Option &known : known_options)
        table.push_back(
            {known.name, known.value.empty() ? no_argument : required_argument, nullptr, code++});
    table.push_back({});
    return table;
}

/// The first of `words` is not an option, but stands where a program's name would.
Outcome apply_all(Options &options, std::span<char *> words)
{
    const std::vector<option> table = getopt_table();

    const int count = static_cast<int>(words.size());
    for (optind = 1; options.role != Role::help && optind < count;) {
        const std::string_view word = words[static_cast<std::size_t>(optind)];
        const int found = getopt_long(count, words.data(), "+:hi", table.data(), nullptr);
        const int code = found == '?' || found == ':' ? optopt : found;
        if (code < first_code && found != 'h' && found != 'i')
            return unknown_option(word);
        const Option known = code >= first_code
                                 ? known_options[code - first_code]
                                 : Option{found == 'h' ? "help" : "interactive", {}, {}};
        if (found == '?')
            return invalid("--{} takes no value; give it alone", known.name);
        if (found == ':' || (optarg && std::string_view(optarg).starts_with("--")))
            return invalid("--{0} needs a value; give --{0} {1}", known.name, known.value);
        WEFT_TRY(apply(options, known.name, optarg ? optarg : "on"));
    }
    return {};
}

Outcome check_mode(const Options &options)
{
    const Test &test = options.test;
    if (!test.mode)
        return invalid("there is nothing to measure; give --mode {}", mode_names());
    const std::string mode = "--mode " + std::string(test.mode->name);
    if (!test.mode->prepare)
        return options.role == Role::procs ? invalid("{} has two sides; give --pair", mode)
                                           : Outcome();
    if (options.role != Role::procs && options.role != Role::job)
        return invalid("{} runs on several processes; give --procs N, or use a launcher", mode);
    if (test.op != Op::send || test.burst != 1 || test.depth != 0 || test.page != 0)
        return invalid("{} takes no --op, --page, --burst or --depth; leave them out", mode);
    return {};
}

Outcome refuse_beside_check(const Options &options)
{
    if (options.check_from && (options.check || options.role != Role::connect))
        return invalid(
            "--check-from runs with an ordinary listener; give --connect, and no --check");
    if (options.role == Role::procs || options.role == Role::info)
        return invalid("--check has two sides; give --listen, --connect or --pair");
    if (options.test_of(0) != Test() || options.sizes.size() == 1 || options.histogram ||
        options.is_watched() || options.format == Format::csv)
        return invalid(
            "--check chooses its own traffic; give it only --count, --timeout or --json");
    return {};
}

} // namespace

Test Options::test_of(std::uint64_t size) const
{
    Test whole = test;
    whole.size = size;
    // Verifying touches the data too, so it wins.
    whole.handling = verifies ? DataMode::verify : touches ? DataMode::touch : DataMode::none;
    return whole;
}

weft::Result<> change_setting(Options &options, const std::string &setting, std::string_view value)
{
    if (const Mode *mode = find_mode(value); setting == "mode" && (!mode || mode->prepare))
        return invalid("set mode cannot be {}; give {}", quote(value), mode_names(true));
    if (setting == "count" && parse_amount(value) == 0U) {
        options.count.reset();
        return {};
    }
    return apply_setting(options, setting, "set " + setting, value);
}

weft::Result<Options> parse_options(std::span<char *> arguments)
{
    // Without a `--` there are no options for EAL.
    const auto dashes = std::ranges::find(arguments, std::string_view("--"));
    const bool divided = dashes != arguments.end();
    Options options;
    options.eal.assign(arguments.begin(), divided ? dashes : arguments.begin() + 1);

    WEFT_TRY(apply_all(options, arguments.subspan(divided ? options.eal.size() : 0)));

    if (options.role == Role::none && options.test.mode && options.test.mode->prepare &&
        !options.check && !options.takes_commands())
        options.role = Role::job;
    if (options.role == Role::none)
        return invalid("there is no other side; give --pair, --procs N, --listen HOST:PORT or "
                       "--connect HOST:PORT, or see --help");
    if (options.role == Role::help)
        return options;
    if (options.timeout && !options.check && options.role != Role::job)
        return invalid("--timeout is for --check and for a launcher's job; leave it out");
    if (options.check || options.check_from) {
        WEFT_TRY(refuse_beside_check(options));
        return options;
    }
    if (options.takes_commands() &&
        (options.role == Role::listen || options.role == Role::procs || options.role == Role::info))
        return invalid(
            "-i and --cmdline-file are for the connecting side; give --pair or --connect");
    if (options.takes_commands() && !options.test.mode)
        options.test.mode = &pingpong_mode;
    if (options.role != Role::info && options.role != Role::listen)
        WEFT_TRY(check_mode(options));
    if ((options.test.op == Op::fadd || options.is_watched()) && options.sizes.size() > 1)
        options.sizes = {sizeof(std::uint64_t)};
    return options;
}

void print_usage()
{
    fmt::print(
        "usage: weft-testpmd [EAL options] -- --mode {} [options]\n"
        "                    (--pair | --procs N | --listen HOST:PORT | --connect HOST:PORT)\n"
        "       LAUNCHER weft-testpmd [EAL options] -- --mode allreduce|alltoall|incast [options]\n"
        "       weft-testpmd [EAL options] -- -i [options] (--pair | --connect HOST:PORT)\n"
        "       weft-testpmd [EAL options] -- --check [--json]\n"
        "                    (--pair | --listen HOST:PORT | --connect HOST:PORT)\n"
        "       weft-testpmd [EAL options] -- --info [--json]\n\n",
        mode_names());
    for (const Option &known : known_options)
        fmt::print("  {:23} {}\n", fmt::format("--{} {}", known.name, known.value), known.help);
    fmt::print("\nN may end in K, M or G.\n");
}

} // namespace testpmd
