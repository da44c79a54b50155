// SPDX-License-Identifier: BSD-3-Clause
// Commands in a file or a pipe, as editors save them.
#pragma once

#include "commands.hpp"

#include <deque>

namespace testpmd {

/// A command or a mistake, and where it stands.
struct Statement {
    std::string place; ///< Such as "FILE, line 3: ". Empty if it was typed.
    weft::Result<Command> command;
};

/// Cuts text into statements as it comes.
class Script {
public:
    explicit Script(std::string name) : name_(std::move(name)) {}

    /// All of a file, or its first mistake.
    static weft::Result<std::deque<Statement>> load(const std::string &path);

    /// Reads once, and appends what is complete. False at the end.
    weft::Result<bool> read(int descriptor, std::deque<Statement> &statements);

private:
    Statement end_line();

    Grammar grammar_;
    std::string name_;
    std::size_t number_ = 1;
    std::string line_;
    bool after_return_ = false;
};

} // namespace testpmd
