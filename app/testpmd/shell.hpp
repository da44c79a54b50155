// SPDX-License-Identifier: BSD-3-Clause
// Carries out commands between the rounds of a run, on the one thread that also serves the peer.
#pragma once

#include "connector.hpp"
#include "counters.hpp"
#include "prompt.hpp"
#include "report.hpp"

namespace testpmd {

class Shell {
public:
    Shell(Session &session, Connector &connector, Options options);

    /// The file's statements, the first of which to fail ends it all; then, with -i, the user's.
    weft::Result<> run_commands(const std::deque<Statement> &file);

private:
    bool is_done() const;
    weft::Result<> run_interactive();
    weft::Result<bool> read_input(Script &piped, std::deque<Statement> &statements);
    weft::Result<> execute(const Statement &statement);
    weft::Result<> execute(const Command &command, bool typed);

    /// Plays one round, or else serves the peer for a moment.
    weft::Result<> advance();
    weft::Result<> advance_while(const std::function<bool()> &condition);
    weft::Result<> start(bool typed);
    weft::Result<> stop();
    weft::Result<> show_histogram();
    weft::Result<> show(weft::Topic topic, std::string_view noun);
    weft::Result<> print(const Measurement &measurement, Span span);
    weft::Result<> say(const std::string &text);

    Connector &connector_;
    Options options_;
    Report report_{options_};
    Counters counters_;
    std::optional<Prompt> prompt_;
    std::optional<Run> run_; ///< The latest.
    bool running_ = false;
    bool quit_ = false;
};

} // namespace testpmd
