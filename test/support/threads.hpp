// SPDX-License-Identifier: BSD-3-Clause
// Waiting for the process's other threads.
#pragma once

#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <string>
#include <thread>

namespace weft::test {

/// Returns once each other thread has been seen asleep in the kernel, or has ended.
inline void await_other_threads_asleep()
{
    for (const auto &task : std::filesystem::directory_iterator("/proc/self/task")) {
        const auto is_running = [&] {
            std::string line;
            std::getline(std::ifstream(task.path() / "stat"), line);
            return line.find(") R ") != std::string::npos;
        };
        while (task.path().filename() != std::to_string(gettid()) && is_running())
            std::this_thread::yield();
    }
}

} // namespace weft::test
