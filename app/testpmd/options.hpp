// SPDX-License-Identifier: BSD-3-Clause
// The command line. Reading it needs no EAL.
#pragma once

#include "test.hpp"

#include <optional>
#include <span>
#include <string>
#include <vector>

namespace testpmd {

enum class Role : std::uint8_t { none, help, info, pair, procs, job, listen, connect };
enum class Format : std::uint8_t { table, json, csv };

struct Options {
    std::vector<char *> eal; ///< The program's name, and what stands before `--`.
    Role role = Role::none;
    std::string address; ///< To listen on, or to connect to.
    Test test;           ///< But for its size and its handling, which `test_of` adds.
    std::vector<std::uint64_t> sizes = {8,         64,        256,        kibi, 4 * kibi,
                                        16 * kibi, 64 * kibi, 256 * kibi, mebi, 4 * mebi};
    std::optional<std::uint64_t> count;
    bool touches = false;
    bool verifies = false;
    Format format = Format::table;
    bool histogram = false;
    Seconds stats_period = {};
    bool interactive = false;
    std::optional<std::string> cmdline_file;
    bool check = false;
    std::optional<std::string> check_from;
    std::optional<Seconds> timeout;

    Test test_of(std::uint64_t size) const;
    bool takes_commands() const { return interactive || cmdline_file; }
    /// Whether someone will say when a run is to end.
    bool is_watched() const { return takes_commands() || stats_period > Seconds::zero(); }
};

weft::Result<Options> parse_options(std::span<char *> arguments);
/// The command `set SETTING VALUE`.
weft::Result<> change_setting(Options &options, const std::string &setting, std::string_view value);
void print_usage();

} // namespace testpmd
