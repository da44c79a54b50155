// SPDX-License-Identifier: BSD-3-Clause
// Line editing, history and completion on the terminal of standard input. It never waits for a key.
#pragma once

#include "script.hpp"

#include <termios.h>

#include <cstdio>

struct rdline;

namespace testpmd {

class Prompt {
public:
    /// Takes the terminal out of line mode for as long as it lasts.
    explicit Prompt(std::FILE *echo);
    ~Prompt();

    void show();
    /// Makes way for other output. What has been typed comes back with `show`.
    void hide();
    /// Takes one key, which must be waiting, and appends the line that it ends. False at the end.
    bool read(std::deque<Statement> &statements);

private:
    static Prompt &of(rdline *editor);

    Grammar grammar_;
    std::FILE *echo_;
    rdline *editor_;
    termios saved_{};
    bool editing_ = false;
    bool shown_ = false;
};

} // namespace testpmd
