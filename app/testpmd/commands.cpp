// SPDX-License-Identifier: BSD-3-Clause
#include "commands.hpp"

#include <cmdline.h>
#include <cmdline_parse_string.h>

#include <algorithm>
#include <cstddef>
#include <cstdlib>
#include <new>

namespace testpmd {

struct Form {
    Verb verb;
    const char *first;
    const char *second; ///< Or null.
    const char *value;  ///< Its name, or its choices as `a#b`, or null.
    const char *help;
};

namespace {

constexpr Form forms[] = {
    {Verb::set, "set", "mode", "pingpong#stream#unexpected#wakeup", "what to measure"},
    {Verb::set, "set", "op", "send#write#read#fadd#call", "the operation"},
    {Verb::set, "set", "size", "N", "bytes in a message"},
    {Verb::set, "set", "page", "N", "bytes in each page of a write or read; 0 for no list"},
    {Verb::set, "set", "burst", "N", "messages posted in one call"},
    {Verb::set, "set", "depth", "N", "other receives posted ahead of the measured ones"},
    {Verb::set, "set", "count", "N", "messages in a run; 0 runs until stop"},
    {Verb::set, "set", "pool", "on#off", "take buffers from the shared pool"},
    {Verb::set, "set", "touch", "on#off", "write and read the data"},
    {Verb::set, "set", "verify", "on#off", "check every byte"},
    {Verb::set, "set", "stats-period", "SECONDS", "print live rates so often; 0 for never"},
    {Verb::start, "start", nullptr, nullptr, "start a run with those settings"},
    {Verb::stop, "stop", nullptr, nullptr, "end the run, and print its totals"},
    {Verb::sleep, "sleep", nullptr, "SECONDS", "let the run go on before the next command"},
    {Verb::show_stats, "show", "stats", nullptr, "the run's figures, and the worker's counters"},
    {Verb::show_histogram, "show", "histogram", nullptr, "the run's latencies"},
    {Verb::show_peers, "show", "peers", nullptr, "each connection, its paths and their counters"},
    {Verb::show_links, "show", "links", nullptr, "each link and its counters"},
    {Verb::show_queues, "show", "queues", nullptr, "what is waiting, and for what"},
    {Verb::show_config, "show", "config", nullptr, "the settings, and the --vdev keys"},
    {Verb::clear_stats, "clear", "stats", nullptr, "count from zero"},
    {Verb::help, "help", nullptr, nullptr, "print this"},
    {Verb::quit, "quit", nullptr, nullptr, "stop, close and exit; also Ctrl-C or Ctrl-D"},
};

std::string with_bars(std::string choices)
{
    std::ranges::replace(choices, '#', '|');
    return choices;
}

std::string usage_of(const Form &form)
{
    std::vector words = {form.first, form.second, form.value};
    std::erase(words, nullptr);
    return with_bars(fmt::to_string(fmt::join(words, " ")));
}

const char *text_of(cmdline_parse_token_hdr_t *token)
{
    return reinterpret_cast<cmdline_token_string *>(token)->string_data.str;
}

/// Completes like a choice of strings but takes any word, so that its error can be a good one.
cmdline_token_ops value_token_ops = {
    .parse =
        [](cmdline_parse_token_hdr_t *, const char *text, void *result, unsigned room) {
            cmdline_token_string any{};
            return cmdline_parse_string(&any.hdr, text, result, room);
        },
    .complete_get_nb =
        [](cmdline_parse_token_hdr_t *token) {
            const int choices = cmdline_complete_get_nb_string(token);
            return choices > 1 ? choices : 0;
        },
    .complete_get_elt = cmdline_complete_get_elt_string,
    .get_help =
        [](cmdline_parse_token_hdr_t *token, char *help, unsigned room) {
            std::snprintf(help, room, "%s", with_bars(text_of(token)).c_str());
            return 0;
        },
};

/// Takes the first word off `line`.
std::string_view take_word(std::string_view &line)
{
    line.remove_prefix(std::min(line.find_first_not_of(" \t"), line.size()));
    const std::string_view word = line.substr(0, line.find_first_of(" \t"));
    line.remove_prefix(word.size());
    return word;
}

/// Names what could have followed the words that were right.
weft::Error explain_mismatch(std::string_view line)
{
    std::string_view rest = line;
    const std::string_view first = take_word(rest);
    const std::string_view second = take_word(rest);
    std::vector<std::string_view> seconds;
    for (const Form &form : forms) {
        if (form.first != first)
            continue;
        if (!form.second || form.second == second)
            return invalid("{} is not a command; give {}", quote(line), usage_of(form));
        seconds.emplace_back(form.second);
    }
    if (seconds.empty())
        return invalid("{} is not a command; give help for a list", quote(line));
    return invalid("{} is not a command; give {} {}", quote(line), first, fmt::join(seconds, "|"));
}

weft::Result<Command> command_of(const Form &form, const std::string &value)
{
    if (form.verb == Verb::sleep) {
        const Seconds time = WEFT_TRY(parse_seconds("sleep", value));
        return Command{.verb = form.verb, .time = time};
    }
    if (form.verb != Verb::set)
        return Command{form.verb};
    Options trial;
    WEFT_TRY(change_setting(trial, form.second, value));
    return Command{form.verb, form.second, value};
}

} // namespace

/// A form, in the structures of the library.
struct Grammar::Instruction {
    struct Parsed {
        cmdline_fixed_string_t word;
        cmdline_fixed_string_t value;
    };

    explicit Instruction(const Form &described) : form(described)
    {
        for (const char *word : {form.first, form.second})
            if (word)
                tokens.push_back({{&cmdline_token_string_ops, offsetof(Parsed, word)}, {word}});
        if (form.value)
            tokens.push_back({{&value_token_ops, offsetof(Parsed, value)}, {form.value}});

        // Its last member is a flexible array, which a null ends.
        const std::size_t size = sizeof(cmdline_inst) + (tokens.size() + 1) * sizeof(void *);
        plain.reset(static_cast<cmdline_inst *>(std::calloc(1, size)));
        if (!plain)
            throw std::bad_alloc();
        plain->f = [](void *parsed, cmdline *, void *self) {
            static_cast<Instruction *>(self)->matched = static_cast<Parsed *>(parsed)->value;
        };
        plain->data = this;
        plain->help_str = form.help;
        for (std::size_t at = 0; at < tokens.size(); ++at)
            plain->tokens[at] = &tokens[at].hdr;
    }

    const Form &form;
    std::vector<cmdline_token_string> tokens;
    std::unique_ptr<cmdline_inst, void (*)(void *)> plain{nullptr, std::free};
    std::optional<std::string> matched; ///< The value, if the last line had this form.
};

Grammar::Grammar()
{
    for (const Form &form : forms)
        context_.push_back(
            instructions_.emplace_back(std::make_unique<Instruction>(form))->plain.get());
    context_.push_back(nullptr);
    parser_ = cmdline_new(context_.data(), "", -1, -1);
    if (!parser_)
        throw std::bad_alloc();
}

Grammar::~Grammar() { cmdline_free(parser_); }

weft::Result<Command> Grammar::parse(std::string_view line) const
{
    // The library would skip such a line without a word.
    if (line.find('\0') != std::string_view::npos)
        return invalid("it holds a zero byte; save the commands as ASCII or UTF-8, not UTF-16");
    if (cmdline_parse(parser_, (std::string(line) + '\n').c_str()) < 0)
        return explain_mismatch(line.substr(0, line.find('#')));
    for (const std::unique_ptr<Instruction> &instruction : instructions_)
        if (const auto value = std::exchange(instruction->matched, std::nullopt))
            return command_of(instruction->form, *value);
    return Command();
}

std::string help_text()
{
    std::size_t width = 0;
    for (const Form &form : forms)
        width = std::max(width, usage_of(form).size());
    std::string text;
    for (const Form &form : forms)
        text += fmt::format("  {:{}}  {}\n", usage_of(form), width, form.help);
    return text + "N may end in K, M or G. Tab completes a word, and ? lists the choices.\n";
}

} // namespace testpmd
