// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "runtime/descriptor.hpp"
#include "support/test.hpp"

#include <fcntl.h>
#include <sched.h>

#include <cstdio>
#include <string>

namespace weft::test {

/// While it lasts, this thread is in a new network namespace, which leads nowhere.
class OwnNamespace {
public:
    OwnNamespace()
    {
        if (unshare(CLONE_NEWNET) != 0)
            skip("making a network namespace needs root");
        configure("link set lo up\n");
    }
    ~OwnNamespace() { setns(home_.get(), CLONE_NEWNET); }

    /// Each line has the arguments of one ip(8) command.
    void configure(const std::string &lines, const std::string &options = {}) const
    {
        std::FILE *ip =
            popen(("PATH=$PATH:/usr/sbin:/sbin ip " + options + " -batch -").c_str(), "w");
        CHECK(ip && std::fputs(lines.c_str(), ip) >= 0);
        CHECK(ip && pclose(ip) == 0);
    }

private:
    Descriptor home_ = Descriptor::open(::open, "/proc/thread-self/ns/net", O_RDONLY | O_CLOEXEC);
};

} // namespace weft::test
