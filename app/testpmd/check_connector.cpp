// SPDX-License-Identifier: BSD-3-Clause
// The connecting side of --check: it chooses the drivers, and judges each kind of traffic.
#include "check.hpp"
#include "check_host.hpp"
#include "check_kinds.hpp"
#include "check_report.hpp"
#include "session.hpp"

namespace testpmd {
namespace {

/// Above the default connect_timeout, whose error says more.
constexpr Seconds default_timeout{20};
/// After a failure, for the listener's process to end with its own account of it.
constexpr Seconds error_report_time{0.5};

/// What --info has against the driver, if anything.
std::optional<std::string> obstacle_to(std::string_view driver, const Json &host)
{
    const json_t *const rows = json_object_get(host.get(), "rows");
    for (std::size_t at = 0; at < json_array_size(rows); ++at)
        if (const json_t *row = json_array_get(rows, at);
            text_at(row, "item") == driver && text_at(row, "usable") == "no")
            return text_at(row, "detail");
    return std::nullopt;
}

/// Fails unless the traffic passed, on the driver under test.
weft::Result<> judge(std::string_view driver, const json_t *record)
{
    if (const std::string error = text_at(record, "error"); !error.empty())
        return invalid("{}", error);
    if (const std::string taken = text_at(record, "driver"); taken != driver)
        return invalid("the traffic went over {} instead; {}", taken, text_at(record, "why"));
    return {};
}

class CheckConnector {
public:
    CheckConnector(const Options &options, const Launcher &launcher, Session &session,
                   std::string address)
        : options_(options), launcher_(launcher), session_(session), address_(std::move(address)),
          timeout_(options.timeout.value_or(default_timeout)), report_(options.format)
    {
    }

    weft::Result<> run()
    {
        const Json theirs = WEFT_TRY(ask("host", {}, timeout_));
        const Json ours = describe_host(launcher_, timeout_);
        const Hosts hosts = {{{"connector", ours}, {"listener", theirs}}};
        for (const auto &[side, host] : hosts)
            WEFT_TRY(report_.print_host(side, host.get()));
        for (const auto &[side, host] : hosts)
            if (const std::string error = text_at(host.get(), "error"); !error.empty())
                WEFT_TRY(report_.print_failed("--info", side, error));
        for (const std::string_view driver : checked_drivers) {
            const std::string reason = reason_to_skip(driver, hosts);
            WEFT_TRY(reason.empty() ? check(driver) : report_.print_skipped(driver, reason));
        }

        const weft::Result<> verdict = report_.conclude();
        const Json end =
            object_of({{"ask", "end"}, {"error", verdict ? "" : verdict.error().message}});
        const weft::Result<> told = session_.deliver_control(to_text(end.get()));
        return verdict ? told : verdict;
    }

private:
    using Hosts = std::array<std::pair<const char *, const Json &>, 2>;

    /// One pair of processes, which runs kinds until one fails.
    struct Attempt {
        std::string_view driver;
        std::size_t first;
        std::size_t current = 0;
        std::unique_ptr<Subprocess> process = {};
        std::string error = {};
    };

    weft::Result<Json> ask(std::string_view what, std::string_view driver, Seconds timeout)
    {
        const Json request = object_of({{"ask", what}, {"driver", driver}});
        json_object_set_new(request.get(), "seconds", json_real(timeout.count()));
        WEFT_TRY(session_.deliver_control(to_text(request.get())));
        const auto message = WEFT_TRY(session_.poll_control(
            std::chrono::ceil<std::chrono::milliseconds>(2 * timeout + default_timeout)));
        if (Json answer = parse_json(message.value_or("")))
            return answer;
        return weft::Error{WEFT_ERR_PROTOCOL,
                           "the peer serves another run, or is not a listener for --check; start "
                           "weft-testpmd --check --listen there"};
    }

    std::string reason_to_skip(std::string_view driver, const Hosts &hosts) const
    {
        if (driver == baseline_driver || launcher_.names(driver))
            return {};
        if (launcher_.names_any())
            return "--vdev names other drivers";
        for (const auto &[side, host] : hosts)
            if (const auto obstacle = obstacle_to(driver, host))
                return fmt::format("on the {}'s host: {}", side, *obstacle);
        return {};
    }

    /// After a failure new processes go on with the next kind, unless they cannot even connect.
    weft::Result<> check(std::string_view driver)
    {
        for (std::size_t first = 0; first < kinds_.size();) {
            Attempt attempt{driver, first};
            WEFT_TRY(start(attempt));
            WEFT_TRY(watch(attempt));
            WEFT_TRY(stop(attempt));
            first = attempt.current == 0 ? kinds_.size() : attempt.current + 1;
        }
        return {};
    }

    weft::Result<> start(Attempt &attempt)
    {
        const Json answer = WEFT_TRY(ask("start", attempt.driver, timeout_));
        const auto port =
            static_cast<std::uint64_t>(json_integer_value(json_object_get(answer.get(), "port")));
        if (port == 0) {
            attempt.error = "on the listener's host: " + text_at(answer.get(), "error");
            return {};
        }
        std::vector<std::string> words = {"--connect", with_port(address_, port), "--check-from",
                                          kinds_[attempt.first]};
        if (options_.count)
            words.push_back(fmt::format("--count={}", *options_.count));
        attempt.process = launcher_.launch(attempt.driver, words);
        return {};
    }

    /// Prints the kinds that pass, but for the close, which lasts until both processes have ended.
    weft::Result<> watch(Attempt &attempt)
    {
        for (; attempt.process; attempt.current = std::max(attempt.current + 1, attempt.first)) {
            const weft::Result<std::string> line = attempt.process->await_line("{", timeout_);
            const Json record = parse_json(line ? *line : "");
            weft::Result<> outcome = line ? judge(attempt.driver, record.get()) : line.error();
            const bool is_last = attempt.current + 1 == kinds_.size();
            if (outcome && is_last)
                outcome = attempt.process->finish(timeout_);
            if (!outcome)
                attempt.error = outcome.error().message;
            if (!outcome || is_last)
                break;
            if (attempt.current >= attempt.first)
                WEFT_TRY(report_.print_passed(attempt.driver, record.get()));
        }
        return {};
    }

    /// Ends both processes, and prints the last kind and what they logged.
    weft::Result<> stop(Attempt &attempt)
    {
        const bool had_failed = !attempt.error.empty();
        const Json answer =
            WEFT_TRY(ask("stop", attempt.driver, had_failed ? error_report_time : timeout_));
        const std::string theirs = text_at(answer.get(), "error");
        const bool was_killed = json_is_true(json_object_get(answer.get(), "killed"));
        if (attempt.process && !theirs.empty() && !(had_failed && was_killed))
            attempt.error +=
                fmt::format("{}on the listener's host: {}", had_failed ? "; " : "", theirs);
        const std::string &kind = kinds_[attempt.current];
        WEFT_TRY(attempt.error.empty()
                     ? report_.print_passed(attempt.driver, object_of({{"kind", kind}}).get())
                     : report_.print_failed(attempt.driver, kind, attempt.error));

        if (attempt.process) {
            (void)attempt.process->finish({});
            for (const std::string &line : attempt.process->log())
                if (!line.starts_with('{')) // It may have gone on after we had judged it.
                    WEFT_TRY(report_.print_log(attempt.driver, "connector", line));
        }
        const json_t *const log = json_object_get(answer.get(), "log");
        for (std::size_t at = 0; at < json_array_size(log); ++at)
            WEFT_TRY(report_.print_log(attempt.driver, "listener",
                                       text_at(json_array_get(log, at), "line")));
        return {};
    }

    const Options &options_;
    const Launcher &launcher_;
    Session &session_;
    std::string address_;
    Seconds timeout_;
    CheckReport report_;
    std::vector<std::string> kinds_ = kind_names();
};

} // namespace

weft::Result<> lead_check(const Options &options, const std::string &address)
{
    const Launcher launcher = WEFT_TRY(Launcher::from(options));
    weft::Runtime runtime = WEFT_TRY(launcher.start_own_runtime());
    Session session = WEFT_TRY(Session::connect(runtime, address, WEFT_BACKGROUND));
    return CheckConnector(options, launcher, session, address).run();
}

} // namespace testpmd
