// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "support/test.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdio>
#include <functional>
#include <memory>

namespace weft::test {

/// What is written to standard output and error meanwhile.
inline std::string output_of(const std::function<void()> &work)
{
    struct Diversion {
        Diversion(int from, int to) : stream(from), before(dup(from))
        {
            std::fflush(nullptr);
            dup2(to, stream);
        }
        ~Diversion()
        {
            std::fflush(nullptr);
            dup2(before, stream);
            close(before);
        }

        int stream;
        int before;
    };

    const std::unique_ptr<std::FILE, int (*)(std::FILE *)> owner(
        fdopen(memfd_create("output", 0), "r"), std::fclose);
    const int file = fileno(owner.get());
    {
        const Diversion both[] = {{STDOUT_FILENO, file}, {STDERR_FILENO, file}};
        work();
    }
    std::string text(static_cast<std::size_t>(lseek(file, 0, SEEK_END)), '\0');
    CHECK(pread(file, text.data(), text.size(), 0) == std::ssize(text));
    return text;
}

} // namespace weft::test
