// SPDX-License-Identifier: BSD-3-Clause
// The commands of the prompt and of --cmdline-file, as DPDK's cmdline library parses and completes
// them. That needs no EAL.
#pragma once

#include "options.hpp"

#include <memory>

struct cmdline;
struct cmdline_inst;

namespace testpmd {

enum class Verb : std::uint8_t {
    nothing,
    set,
    start,
    stop,
    sleep,
    show_stats,
    show_histogram,
    show_peers,
    show_links,
    show_queues,
    show_config,
    clear_stats,
    help,
    quit,
};

struct Command {
    Verb verb = Verb::nothing;
    std::string setting = {}; ///< For `set`, whose value is known to be good.
    std::string value = {};
    Seconds time = {}; ///< For `sleep`.
};

class Grammar {
public:
    Grammar();
    ~Grammar();

    /// `line` has no line end. One that is blank or a comment does nothing.
    weft::Result<Command> parse(std::string_view line) const;
    /// For cmdline_complete.
    cmdline *handle() const { return parser_; }

private:
    struct Instruction;
    std::vector<std::unique_ptr<Instruction>> instructions_;
    std::vector<cmdline_inst *> context_;
    cmdline *parser_;
};

std::string help_text();

} // namespace testpmd
