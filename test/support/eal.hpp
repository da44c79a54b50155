// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "support/test.hpp"

#include <weft/weft.hpp>

#include <string>
#include <vector>

namespace weft::test {

/// Starts EAL through Weft, the first time only. Tests then attach runtimes to it.
inline void need_eal(std::vector<std::string> options = {})
{
    static bool started = false;
    if (std::exchange(started, true))
        return;
    options.insert(options.begin(), "weft-test");
    std::vector<char *> pointers;
    pointers.reserve(options.size());
    for (std::string &option : options)
        pointers.push_back(option.data());
    int argc = static_cast<int>(pointers.size());
    char **argv = pointers.data();
    must(Runtime::start(argc, argv));
}

} // namespace weft::test
