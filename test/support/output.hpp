// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "runtime/descriptor.hpp"
#include "support/test.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdio>
#include <functional>

namespace weft::test {

/// What is written to standard output and error meanwhile.
inline std::string output_of(const std::function<void()> &work)
{
    struct Diversion {
        Diversion(int from, const Descriptor &to) : stream(from), before(dup(from))
        {
            std::fflush(nullptr);
            dup2(to.get(), stream);
        }
        ~Diversion()
        {
            std::fflush(nullptr);
            dup2(before.get(), stream);
        }

        int stream;
        Descriptor before;
    };

    const Descriptor file(memfd_create("output", 0));
    {
        const Diversion both[] = {{STDOUT_FILENO, file}, {STDERR_FILENO, file}};
        work();
    }
    std::string text(static_cast<std::size_t>(lseek(file.get(), 0, SEEK_END)), '\0');
    CHECK(pread(file.get(), text.data(), text.size(), 0) == std::ssize(text));
    return text;
}

} // namespace weft::test
