// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <string>

/// On standard error, and only if that is a terminal.
class ProgressBar {
public:
    /// A total of 0 is unknown.
    explicit ProgressBar(std::uint64_t total) : total_(total) {}
    ProgressBar(const ProgressBar &) = delete;

    ~ProgressBar()
    {
        if (visible_ && done_ > 0) {
            draw();
            std::fputc('\n', stderr);
        }
    }

    void advance(std::uint64_t bytes)
    {
        done_ += bytes;
        if (visible_ && done_ > 0 && Clock::now() >= next_draw_) {
            draw();
            next_draw_ = Clock::now() + std::chrono::milliseconds(100);
        }
    }

private:
    using Clock = std::chrono::steady_clock;

    void draw() const
    {
        constexpr int width = 40;
        const auto done = static_cast<double>(done_);
        std::fprintf(stderr, "\r%10.1f MB", done / 1e6);
        if (total_ == 0)
            return;
        const double share = std::min(done / static_cast<double>(total_), 1.0);
        const std::string bar(static_cast<std::size_t>(share * width), '#');
        std::fprintf(stderr, " [%-*s] %3.0f%%", width, bar.c_str(), share * 100);
    }

    bool visible_ = isatty(STDERR_FILENO) == 1;
    std::uint64_t total_;
    std::uint64_t done_ = 0;
    Clock::time_point next_draw_;
};
