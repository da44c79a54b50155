// SPDX-License-Identifier: BSD-3-Clause
// A process that dies with this one. It prints nothing: its errors become the parent's.
#pragma once

#include <weft/result.hpp>

#include <sys/types.h>

#include <cstdio>
#include <functional>
#include <memory>
#include <string>

namespace testpmd {

class Child {
public:
    /// How the child hands its parent a line of text.
    using SendLine = std::function<void(const std::string &)>;
    using Body = std::function<weft::Result<>(const SendLine &)>;

    /// Forks, so EAL must not be running yet.
    static weft::Result<Child> start(const Body &body);

    Child(Child &&) = default;
    /// Kills the child if it has not been waited for.
    ~Child();

    /// What the child tells next, or why it ended instead.
    weft::Result<std::string> read_message();
    /// How its body ended.
    weft::Result<> wait();
    /// The parent's own error, with the child's if that is about to end with one.
    weft::Error explain(weft::Error own);

private:
    struct Close {
        void operator()(std::FILE *file) const { std::fclose(file); }
    };

    Child(pid_t pid, std::FILE *pipe) : pid_(pid), pipe_(pipe) {}
    std::string read_line();

    pid_t pid_;
    std::unique_ptr<std::FILE, Close> pipe_; ///< Null once the child has been waited for.
};

} // namespace testpmd
