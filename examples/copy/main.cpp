// SPDX-License-Identifier: BSD-3-Clause
// Moves a file between two processes:
//     weft-copy recv 127.0.0.1:7400 copy.iso &
//     weft-copy send 127.0.0.1:7400 original.iso
#include "transfer.hpp"

#include <algorithm>
#include <cctype>
#include <csignal>
#include <cstdio>

namespace {

weft::Result<> run(int argc, char **argv)
{
    weft::Result<weft::Runtime> runtime = weft::Runtime::start(argc, argv);
    if (!runtime)
        return runtime.error();
    const std::string verb = argc == 4 ? argv[1] : "";
    if (verb == "send")
        return send_file(*runtime, argv[2], argv[3]);
    if (verb == "recv")
        return receive_file(*runtime, argv[2], argv[3]);
    return weft::Error{WEFT_ERR_INVALID,
                       "usage: weft-copy [EAL options --] send|recv HOST:PORT FILE"};
}

} // namespace

int main(int argc, char **argv)
{
    std::signal(SIGXFSZ, SIG_IGN); // A write past `ulimit -f` then fails, and the sender is told.
    const weft::Result<> outcome = run(argc, argv);
    if (outcome)
        return 0;
    // A file's name or the peer's words must not break the line, or steer the terminal.
    std::string line = outcome.error().message;
    std::ranges::replace_if(line, [](unsigned char letter) { return std::iscntrl(letter); }, '?');
    std::fprintf(stderr, "weft-copy: %s\n", line.c_str());
    return 1;
}
