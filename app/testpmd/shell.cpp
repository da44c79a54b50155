// SPDX-License-Identifier: BSD-3-Clause
#include "shell.hpp"

#include "interrupt.hpp"

#include <poll.h>
#include <unistd.h>

namespace testpmd {
namespace {

/// How long a key may wait while nothing runs.
constexpr std::chrono::milliseconds idle_time{10};

bool has_input()
{
    pollfd input{STDIN_FILENO, POLLIN, 0};
    return poll(&input, 1, 0) > 0;
}

/// Whether another command may do better, because the connection is still there.
bool is_recoverable(const weft::Error &error)
{
    return error.status == WEFT_ERR_INVALID || error.status == WEFT_ERR_LIMIT ||
           error.status == WEFT_ERR_RESOURCE || error.status == WEFT_ERR_REJECTED;
}

std::string settings_text(const Options &options)
{
    const Test &test = options.test;
    const auto state = [](bool on) { return on ? "on" : "off"; };
    const std::string cells[] = {
        fmt::format("mode: {}", test.mode->name),
        fmt::format("op: {}", name_of(test.op)),
        fmt::format("size: {}", options.sizes.front()),
        fmt::format("page: {}", test.page),
        fmt::format("burst: {}", test.burst),
        fmt::format("depth: {}", test.depth),
        fmt::format("count: {}", options.count.value_or(0)),
        fmt::format("pool: {}", state(test.pool)),
        fmt::format("touch: {}", state(options.touches)),
        fmt::format("verify: {}", state(options.verifies)),
        fmt::format("stats-period: {}", options.stats_period.count()),
    };
    return paragraph("settings", cells);
}

} // namespace

Shell::Shell(Session &session, Connector &connector, Options options)
    : connector_(connector), options_(std::move(options)), counters_(session.endpoint())
{
}

bool Shell::is_done() const { return quit_ || interrupted(); }

weft::Result<> Shell::run_commands(const std::deque<Statement> &file)
{
    weft::Result<> outcome;
    for (auto next = file.begin(); next != file.end() && outcome && !is_done(); ++next)
        outcome = execute(*next);
    if (outcome && options_.interactive && !is_done())
        outcome = run_interactive();
    prompt_.reset();
    return outcome ? stop() : outcome;
}

weft::Result<> Shell::run_interactive()
{
    if (isatty(STDIN_FILENO))
        prompt_.emplace(isatty(fileno(report_.info_stream())) ? report_.info_stream() : stderr);
    Script piped("standard input");
    for (bool more = true; more && !is_done();) {
        if (prompt_)
            prompt_->show();
        WEFT_TRY(advance());
        std::deque<Statement> statements;
        more = WEFT_TRY(read_input(piped, statements));
        for (auto next = statements.begin(); next != statements.end() && !is_done(); ++next) {
            weft::Result<> outcome = execute(*next);
            if (!outcome && (!is_recoverable(outcome.error()) || std::ferror(stdout) != 0))
                return outcome;
            if (!outcome)
                std::fprintf(stderr, "%s\n", printable(outcome.error().message).c_str());
        }
    }
    return {};
}

/// Takes what has come, up to the first statements. False at the end.
weft::Result<bool> Shell::read_input(Script &piped, std::deque<Statement> &statements)
{
    while (statements.empty() && has_input()) {
        weft::Result<bool> more =
            prompt_ ? prompt_->read(statements) : piped.read(STDIN_FILENO, statements);
        if (!more || !*more)
            return more;
    }
    return true;
}

weft::Result<> Shell::execute(const Statement &statement)
{
    const auto &[place, command] = statement;
    const weft::Result<> outcome = command ? execute(*command, place.empty()) : command.error();
    return outcome ? outcome : weft::Error{outcome.error().status, place + outcome.error().message};
}

weft::Result<> Shell::execute(const Command &command, bool typed)
{
    switch (command.verb) {
    case Verb::nothing:
        break;
    case Verb::set:
        if (running_ && typed && command.setting != "stats-period")
            (void)say("the change applies from the next start\n");
        return change_setting(options_, command.setting, command.value);
    case Verb::start:
        return start(typed);
    case Verb::stop:
        return running_ || !typed ? stop() : say("nothing is running\n");
    case Verb::sleep:
        return advance_while([end = std::chrono::steady_clock::now() + command.time] {
            return std::chrono::steady_clock::now() < end;
        });
    case Verb::show_stats:
        if (run_)
            WEFT_TRY(print(run_->total(), running_ ? Span::partial : Span::total));
        return show(WEFT_TOPIC_WORKERS, "worker");
    case Verb::show_histogram:
        return show_histogram();
    case Verb::show_peers:
        WEFT_TRY(show(WEFT_TOPIC_PEERS, "peer"));
        return show(WEFT_TOPIC_PATHS, "path");
    case Verb::show_links:
        return show(WEFT_TOPIC_LINKS, "link");
    case Verb::show_queues:
        WEFT_TRY(show(WEFT_TOPIC_QUEUES, "endpoint"));
        return show(WEFT_TOPIC_WAITS, "waiting");
    case Verb::show_config:
        (void)say(settings_text(options_));
        return show(WEFT_TOPIC_CONFIG, "device");
    case Verb::clear_stats:
        if (run_)
            run_->clear();
        return counters_.clear();
    case Verb::help:
        return say(help_text());
    case Verb::quit:
        quit_ = true;
    }
    return {};
}

weft::Result<> Shell::advance()
{
    if (!running_ || !run_)
        return connector_.idle(idle_time);
    Run &run = *run_;
    const weft::Result<> stepped = run.step();
    running_ = stepped && !run.is_over();
    if (!running_) {
        const weft::Result<> printed = print(run.total(), Span::total);
        return stepped ? printed : stepped;
    }
    const std::optional<Measurement> period = run.take_period(options_.stats_period);
    return period ? print(*period, Span::period) : weft::Result<>();
}

weft::Result<> Shell::advance_while(const std::function<bool()> &condition)
{
    while (!interrupted() && condition())
        WEFT_TRY(advance());
    return {};
}

weft::Result<> Shell::start(bool typed)
{
    if (running_)
        return invalid("a run is under way; give stop first");
    const Test test = options_.test_of(options_.sizes.front());
    const Run &run = run_.emplace(WEFT_TRY(connector_.start(test, options_)));
    running_ = true;
    // So that the next command finds figures; in a script, all that were asked for.
    const bool whole = run.is_counted() && !typed;
    return advance_while([&] { return running_ && (whole || run.total().count == 0); });
}

weft::Result<> Shell::stop()
{
    if (run_)
        run_->stop();
    while (running_)
        WEFT_TRY(advance());
    return {};
}

weft::Result<> Shell::show_histogram()
{
    const std::string bars = run_ ? histogram_text(run_->total()) : "";
    return say(bars.empty() ? "no latencies were taken; give set mode pingpong, and start\n"
                            : bars);
}

weft::Result<> Shell::show(weft::Topic topic, std::string_view noun)
{
    return say(WEFT_TRY(counters_.text(topic, noun)));
}

weft::Result<> Shell::print(const Measurement &measurement, Span span)
{
    if (prompt_)
        prompt_->hide();
    return report_.print(measurement, span);
}

weft::Result<> Shell::say(const std::string &text)
{
    return write_results(text, report_.info_stream());
}

} // namespace testpmd
