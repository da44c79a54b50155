// SPDX-License-Identifier: BSD-3-Clause
#include "options.hpp"

#include "mode.hpp"

#include <algorithm>
#include <cstdio>

namespace testpmd {
namespace {

using Outcome = weft::Result<>;

/// An option as the user wrote it.
struct Given {
    std::string name;
    std::string_view value;
};

struct Option {
    std::string_view name;
    std::string_view value; ///< Its name in the usage text. Empty for a flag.
    const char *help;
    Outcome (*apply)(Options &options, const Given &given);
};

std::string mode_names(bool two_sided_only = false)
{
    std::string names;
    for (const Mode *mode : all_modes())
        if (!two_sided_only || !mode->prepare)
            extend(names, "|", mode->name);
    return names;
}

Outcome set_mode(Options &options, const Given &given)
{
    options.test.mode = find_mode(given.value);
    if (!options.test.mode)
        return invalid("there is no mode " + quote(given.value) + "; give --mode " + mode_names());
    return {};
}

Outcome set_op(Options &options, const Given &given)
{
    const auto *const found = std::ranges::find(op_names, given.value);
    if (found == std::end(op_names))
        return invalid("there is no operation " + quote(given.value) + "; give " + given.name +
                       " send|write|read|fadd");
    options.test.op = static_cast<Op>(found - op_names);
    return {};
}

Outcome set_amount(std::uint64_t &amount, Range range, const Given &given)
{
    const std::optional<std::uint64_t> parsed = parse_amount(given.value);
    if (!parsed || !range.holds(*parsed))
        return invalid(given.name + " cannot be " + quote(given.value) +
                       "; give a whole number from " + amount_text(range.least) + " to " +
                       amount_text(range.most) + " (it may end in K, M or G)");
    amount = *parsed;
    return {};
}

Outcome set_size(Options &options, const Given &given)
{
    options.sizes.resize(1);
    return set_amount(options.sizes.front(), size_range, given);
}

Outcome set_burst(Options &options, const Given &given)
{
    return set_amount(options.test.burst, burst_range, given);
}

Outcome set_depth(Options &options, const Given &given)
{
    return set_amount(options.test.depth, depth_range, given);
}

Outcome set_count(Options &options, const Given &given)
{
    return set_amount(options.count.emplace(), count_range, given);
}

Outcome set_pool(Options &options, const Given & /*given*/)
{
    options.test.pool = true;
    return {};
}

/// Verifying touches the data too, so it wins.
void switch_handling(Options &options, Handling handling, bool on)
{
    (handling == Handling::touch ? options.touches : options.verifies) = on;
    options.test.handling = options.touches ? Handling::touch : Handling::none;
    if (options.verifies)
        options.test.handling = Handling::verify;
}

template <Handling handling>
Outcome set_handling(Options &options, const Given & /*given*/)
{
    switch_handling(options, handling, true);
    return {};
}

template <Format format>
Outcome set_format(Options &options, const Given & /*given*/)
{
    if (options.format != Format::table && options.format != format)
        return invalid("--json and --csv exclude each other; give one of them");
    options.format = format;
    return {};
}

template <bool Options::*flag>
Outcome set_flag(Options &options, const Given & /*given*/)
{
    options.*flag = true;
    return {};
}

Outcome set_stats_period(Options &options, const Given &given)
{
    const weft::Result<Seconds> period = parse_seconds(given.name, given.value);
    if (!period)
        return period.error();
    options.stats_period = *period;
    return {};
}

Outcome set_cmdline_file(Options &options, const Given &given)
{
    if (options.cmdline_file)
        return invalid("--cmdline-file is given twice; join the files");
    options.cmdline_file = given.value;
    return {};
}

template <Role role>
Outcome set_role(Options &options, const Given &given)
{
    if (options.role != Role::none && role != Role::help)
        return invalid(
            given.name +
            " is one too many; give one of --pair, --procs, --listen, --connect and --info");
    options.role = role;
    options.address = given.value;
    return {};
}

Outcome set_procs(Options &options, const Given &given)
{
    const Outcome alone = set_role<Role::procs>(options, given);
    return alone ? set_amount(options.test.procs, procs_range, given) : alone;
}

constexpr Option known_options[] = {
    {"--mode", "MODE", "what to measure", set_mode},
    {"--op", "OP", "send (the default), write, read or fadd", set_op},
    {"--size", "N", "bytes in a message (default: a sweep from 8 to 4M)", set_size},
    {"--burst", "N", "messages posted in one call (default: 1)", set_burst},
    {"--pool", "", "take buffers from the shared pool", set_pool},
    {"--depth", "N", "keep N other receives posted ahead of the measured ones", set_depth},
    {"--count", "N", "messages to send (default: as many as take 0.2 s)", set_count},
    {"--touch", "", "write the data before each send, and read it after each receive",
     set_handling<Handling::touch>},
    {"--verify", "", "check every byte", set_handling<Handling::verify>},
    {"--json", "", "print one JSON object a line", set_format<Format::json>},
    {"--csv", "", "print a heading, and one CSV record a line", set_format<Format::csv>},
    {"--histogram", "", "print how pingpong's latencies are spread", set_flag<&Options::histogram>},
    {"--stats-period", "SECONDS", "print live rates so often, until Ctrl-C or --count",
     set_stats_period},
    {"--interactive", "", "or -i: take commands at a prompt, where `help` lists them",
     set_flag<&Options::interactive>},
    {"--cmdline-file", "FILE", "take those commands from a file", set_cmdline_file},
    {"--pair", "", "start both processes, each on its own core", set_role<Role::pair>},
    {"--procs", "N", "start N processes, for allreduce, alltoall and incast", set_procs},
    {"--listen", "HOST:PORT", "serve one run, with the parameters of the side that connects",
     set_role<Role::listen>},
    {"--connect", "HOST:PORT", "measure with a listener", set_role<Role::connect>},
    {"--info", "", "say what this host offers, and what mends each lack", set_role<Role::info>},
    {"--help", "", "print this", set_role<Role::help>},
};

weft::Error unknown_option(std::string_view name)
{
    std::string valid;
    for (const Option &option : known_options)
        extend(valid, ", ", option.name);
    return invalid("unknown option " + quote(name) + "; EAL's go before --, and after it come " +
                   valid);
}

std::string_view long_form(std::string_view name)
{
    return name == "-h" ? "--help" : name == "-i" ? "--interactive" : name;
}

/// Applies the first of `words`, and takes it and its value off them.
Outcome apply_next(Options &options, std::span<char *> &words)
{
    const std::string_view word = words.front();
    words = words.subspan(1);
    const std::size_t equals = word.find('=');
    Given given{std::string(long_form(word.substr(0, equals))), {}};
    const Option *const option = std::ranges::find(known_options, given.name, &Option::name);
    if (option == std::end(known_options))
        return unknown_option(given.name);

    if (equals != std::string_view::npos) {
        if (option->value.empty())
            return invalid(given.name + " takes no value; give it alone");
        given.value = word.substr(equals + 1);
    } else if (!option->value.empty()) {
        if (words.empty() || std::string_view(words.front()).starts_with("--"))
            return invalid(given.name + " needs a value; give " + given.name + " " +
                           std::string(option->value));
        given.value = words.front();
        words = words.subspan(1);
    }
    return option->apply(options, given);
}

Outcome check_mode(const Options &options)
{
    const Test &test = options.test;
    if (!test.mode)
        return invalid("there is nothing to measure; give --mode " + mode_names());
    const std::string mode = "--mode " + std::string(test.mode->name);
    if (!test.mode->prepare)
        return options.role == Role::procs ? invalid(mode + " has two sides; give --pair")
                                           : Outcome();
    if (options.role != Role::procs)
        return invalid(mode + " runs on local processes; give --procs N");
    if (test.op != Op::send || test.burst != 1 || test.depth != 0)
        return invalid(mode + " takes no --op, --burst or --depth; leave them out");
    return {};
}

Outcome set_switch(Options &options, const std::string &setting, const Given &given)
{
    if (given.value != "on" && given.value != "off")
        return invalid(given.name + " cannot be " + quote(given.value) + "; give on or off");
    const bool on = given.value == "on";
    if (setting == "pool")
        options.test.pool = on;
    else
        switch_handling(options, setting == "touch" ? Handling::touch : Handling::verify, on);
    return {};
}

} // namespace

weft::Result<> change_setting(Options &options, const std::string &setting, std::string_view value)
{
    const Given given{"set " + setting, value};
    if (const Mode *mode = find_mode(value); setting == "mode" && (!mode || mode->prepare))
        return invalid("set mode cannot be " + quote(value) + "; give " + mode_names(true));
    if (setting == "count" && parse_amount(value) == 0U) {
        options.count.reset();
        return {};
    }
    const Option *const option = std::ranges::find(known_options, "--" + setting, &Option::name);
    return option->value.empty() ? set_switch(options, setting, given)
                                 : option->apply(options, given);
}

weft::Result<Options> parse_options(std::span<char *> arguments)
{
    // Without a `--` there are no options for EAL.
    const auto dashes = std::ranges::find(arguments, std::string_view("--"));
    const bool divided = dashes != arguments.end();
    Options options;
    options.eal.assign(arguments.begin(), divided ? dashes : arguments.begin() + 1);

    std::span<char *> words = arguments.subspan(options.eal.size() + (divided ? 1 : 0));
    while (!words.empty() && options.role != Role::help)
        if (const Outcome applied = apply_next(options, words); !applied)
            return applied.error();

    if (options.role == Role::none)
        return invalid(
            "there is no other side; give --pair, --procs N, --listen HOST:PORT or --connect "
            "HOST:PORT, or see --help");
    if (options.takes_commands() &&
        (options.role == Role::listen || options.role == Role::procs || options.role == Role::info))
        return invalid(
            "-i and --cmdline-file are for the side that leads; give --pair or --connect");
    if (options.takes_commands() && !options.test.mode)
        options.test.mode = &pingpong_mode;
    if (options.role != Role::help && options.role != Role::info && options.role != Role::listen)
        if (const Outcome fits = check_mode(options); !fits)
            return fits.error();
    if ((options.test.op == Op::fadd || options.is_watched()) && options.sizes.size() > 1)
        options.sizes = {sizeof(std::uint64_t)};
    return options;
}

void print_usage()
{
    std::printf(
        "usage: weft-testpmd [EAL options] -- --mode %s [options]\n"
        "                    (--pair | --procs N | --listen HOST:PORT | --connect HOST:PORT)\n"
        "       weft-testpmd [EAL options] -- -i [options] (--pair | --connect HOST:PORT)\n"
        "       weft-testpmd [EAL options] -- --info [--json]\n\n",
        mode_names().c_str());
    for (const Option &option : known_options)
        std::printf("  %-23s %s\n",
                    std::string(option.name).append(" ").append(option.value).c_str(), option.help);
    std::puts("\nN may end in K, M or G.");
}

} // namespace testpmd
