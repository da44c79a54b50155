// SPDX-License-Identifier: BSD-3-Clause
#include "prompt.hpp"

#include <cmdline.h>
#include <unistd.h>

#include <new>
#include <utility>

namespace testpmd {

Prompt &Prompt::of(rdline *editor) { return *static_cast<Prompt *>(rdline_get_opaque(editor)); }

// Not cmdline_stdin_new: that runs commands inside the editor, and says only "Bad arguments".
Prompt::Prompt(std::FILE *echo)
    : echo_(echo),
      editor_(rdline_new(
          [](rdline *editor, char key) { return std::fputc(key, of(editor).echo_); },
          [](rdline *, const char *, unsigned) {},
          [](rdline *editor, const char *line, char *more, unsigned room, int *state) {
              return cmdline_complete(of(editor).grammar_.handle(), line, state, more, room);
          },
          this))
{
    if (!editor_)
        throw std::bad_alloc();
    tcgetattr(STDIN_FILENO, &saved_);
    termios keys = saved_;
    keys.c_lflag &= ~static_cast<tcflag_t>(ICANON | ECHO);
    keys.c_cc[VMIN] = 1;
    keys.c_cc[VSUSP] = _POSIX_VDISABLE; // The peer would take us for dead.
    tcsetattr(STDIN_FILENO, TCSANOW, &keys);
}

Prompt::~Prompt()
{
    hide();
    tcsetattr(STDIN_FILENO, TCSANOW, &saved_);
    rdline_free(editor_);
}

void Prompt::show()
{
    if (std::exchange(shown_, true))
        return;
    if (std::exchange(editing_, true))
        rdline_redisplay(editor_);
    else
        rdline_newline(editor_, "weft> ");
    std::fflush(echo_);
}

void Prompt::hide()
{
    if (std::exchange(shown_, false))
        std::fputs("\r\033[K", echo_);
    std::fflush(echo_);
}

bool Prompt::read(std::deque<Statement> &statements)
{
    char key = 0;
    if (::read(STDIN_FILENO, &key, 1) != 1)
        return false;
    show();
    const int result = rdline_char_in(editor_, key);
    std::fflush(echo_);
    if (result != RDLINE_RES_VALIDATED)
        return result != RDLINE_RES_EOF;

    shown_ = editing_ = false;
    std::string line = rdline_get_buffer(editor_);
    line.pop_back(); // Its newline.
    if (const char *last = rdline_get_history_item(editor_, 0);
        !line.empty() && !(last && line == last))
        rdline_add_history(editor_, line.c_str());
    statements.push_back({"", grammar_.parse(line)});
    return true;
}

} // namespace testpmd
