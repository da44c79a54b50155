// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "runtime/text.hpp"

#include <unistd.h>

#include <vector>

namespace weft::test {

/// EAL's options that join the ports net_memif(2N) and net_memif(2N + 1), for N below `count`.
inline std::vector<std::string> memif_cables(int count)
{
    std::vector<std::string> options;
    options.reserve(2 * static_cast<std::size_t>(count));
    for (int port = 0; port < 2 * count; ++port)
        options.push_back(fmt::format("--vdev=net_memif{},role={},socket=weft-test-{}-{}", port,
                                      port % 2 ? "client" : "server", getpid(), port / 2));
    return options;
}

} // namespace weft::test
