// SPDX-License-Identifier: BSD-3-Clause
#include "script.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <utility>

namespace testpmd {

weft::Result<std::deque<Statement>> Script::load(const std::string &path)
{
    const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return system_error("open the command file " + path);
    Script script(path);
    std::deque<Statement> statements;
    weft::Result<bool> more = true;
    for (std::size_t checked = 0; more && *more;) {
        more = script.read(file, statements);
        for (; more && checked < statements.size(); ++checked)
            if (const auto &[place, command] = statements[checked]; !command)
                more = invalid("{}{}", place, command.error().message);
    }
    close(file);
    WEFT_TRY(more);
    return statements;
}

weft::Result<bool> Script::read(int descriptor, std::deque<Statement> &statements)
{
    constexpr std::size_t longest_line = 64 * kibi;
    char text[4096];
    const ssize_t length = ::read(descriptor, text, sizeof text);
    if (length < 0)
        return system_error("read commands from " + name_);
    for (const char letter : std::string_view(text, static_cast<std::size_t>(length))) {
        if (std::exchange(after_return_, letter == '\r') && letter == '\n')
            continue;
        if (letter == '\r' || letter == '\n')
            statements.push_back(end_line());
        else
            line_ += letter;
    }
    if (line_.size() > longest_line)
        return invalid("{}it is over 64K bytes long; give one command a line", end_line().place);
    if (length == 0)
        statements.push_back(end_line());
    return length > 0;
}

Statement Script::end_line()
{
    // On any line: files get joined.
    constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";
    if (line_.starts_with(byte_order_mark))
        line_.erase(0, byte_order_mark.size());
    // Web pages put them into what is copied.
    constexpr std::string_view no_break_space = "\xc2\xa0";
    for (std::size_t at = line_.find(no_break_space); at != std::string::npos;
         at = line_.find(no_break_space, at))
        line_.erase(at, 1)[at] = ' ';
    return {name_ + ", line " + std::to_string(number_++) + ": ",
            grammar_.parse(std::exchange(line_, {}))};
}

} // namespace testpmd
