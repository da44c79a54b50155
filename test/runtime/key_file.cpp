// SPDX-License-Identifier: BSD-3-Clause
#include "runtime/key_file.hpp"

#include "runtime/descriptor.hpp"
#include "support/test.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <optional>
#include <set>

using namespace weft;
using namespace weft::test;
namespace fs = std::filesystem;

namespace {

/// A home folder of the test's own.
struct Home {
    Home()
    {
        std::string name = fs::temp_directory_path() / "weft-test-XXXXXX";
        CHECK(mkdtemp(name.data()));
        folder = name;
        file = folder / ".config/weft/job-key";
        setenv("HOME", folder.c_str(), 1);
        unsetenv("XDG_CONFIG_HOME");
    }
    ~Home() { fs::remove_all(folder); }

    Result<JobKey> load(const std::string &text, mode_t mode = 0600) const
    {
        fs::create_directories(file.parent_path());
        fs::remove(file);
        std::ofstream(file) << text;
        CHECK(chmod(file.c_str(), mode) == 0);
        return load_key_file();
    }

    fs::path folder;
    fs::path file;
};

JobKey::Proof print_of(const JobKey &key) { return key.prove({}); }

TEST(the_key_file_is_made_once_random_and_private)
{
    const Home home;
    const JobKey made = must(load_key_file());
    CHECK(print_of(must(load_key_file())) == print_of(made));
    CHECK(fs::status(home.file).permissions() == (fs::perms::owner_read | fs::perms::owner_write));
    CHECK(fs::status(home.file.parent_path()).permissions() == fs::perms::owner_all);

    // Its text is the key, so WEFT_JOB_KEY can stand in for it.
    std::string text;
    std::ifstream(home.file) >> text;
    CHECK(text.size() == 64 && print_of(JobKey(text)) == print_of(made));

    setenv("XDG_CONFIG_HOME", "relative", 1);
    CHECK_EQ(must(key_file_path()), home.file.string());
    setenv("XDG_CONFIG_HOME", (home.folder / "new/config").c_str(), 1);
    CHECK(print_of(must(load_key_file())) != print_of(made));
    CHECK(fs::exists(home.folder / "new/config/weft/job-key"));
}

bool heap_holds(std::string_view text)
{
    std::ifstream maps("/proc/self/maps");
    for (std::string line; std::getline(maps, line);) {
        void *start = nullptr;
        void *end = nullptr;
        if (line.ends_with("[heap]") && std::sscanf(line.c_str(), "%p-%p", &start, &end) == 2 &&
            std::string_view(static_cast<char *>(start), static_cast<char *>(end)).find(text) !=
                std::string_view::npos)
            return true;
    }
    return false;
}

TEST(no_copy_of_the_key_stays_on_the_heap)
{
    if (is_sanitized())
        skip("it reads freed memory");
    const Home home;
    std::optional key = must(load_key_file());
    std::array<char, 64> text{};
    const Descriptor file(open(home.file.c_str(), O_RDONLY | O_CLOEXEC));
    CHECK_EQ(read(file.get(), text.data(), text.size()), std::ssize(text));
    // Freeing a block overwrites its start.
    const std::string_view second_half(&text[32], 32);
    std::optional copy = key;
    key.reset();
    CHECK(heap_holds(second_half));
    copy.reset();
    CHECK(!heap_holds(second_half));
}

TEST(processes_that_start_at_once_get_one_key)
{
    constexpr std::size_t processes = 200;
    const Home home;
    std::array<int, 2> start{};
    std::array<int, 2> results{};
    CHECK(pipe(start.data()) == 0 && pipe(results.data()) == 0);
    for (std::size_t count = 0; count < processes; ++count) {
        if (fork() != 0)
            continue;
        close(start[1]);
        char ignored = 0;
        const bool has_started = read(start[0], &ignored, 1) == 0;
        const Result<JobKey> key = load_key_file();
        const JobKey::Proof print = key ? print_of(*key) : JobKey::Proof{};
        _exit(has_started && write(results[1], print.data(), print.size()) > 0 ? 0 : 1);
    }
    for (const int end : {start[0], start[1], results[1]})
        close(end);
    std::multiset<JobKey::Proof> prints;
    for (JobKey::Proof print; read(results[0], print.data(), print.size()) > 0; wait(nullptr))
        prints.insert(print);
    close(results[0]);
    CHECK_EQ(prints.count(print_of(must(load_key_file()))), processes);
    CHECK_EQ(std::distance(fs::directory_iterator(home.file.parent_path()), {}), 1);
}

TEST(line_ends_and_a_byte_order_mark_do_not_change_the_key)
{
    const Home home;
    for (const char *text : {"open sesame", "open sesame\n", "open sesame\r\n", "open sesame\r",
                             "\xef\xbb\xbfopen sesame\r\n", "\n\nopen sesame \t\n\n",
                             "\xef\xbb\xbf\n\xef\xbb\xbfopen sesame"})
        CHECK(print_of(must(home.load(text))) == print_of(JobKey("open sesame")));
    must(home.load("read-only", 0400));
}

TEST(a_key_file_that_is_unsafe_or_no_key_is_refused_with_the_remedy)
{
    const Home home;
    const auto refusal = [&](const Result<JobKey> &key) {
        std::string line = must_fail(key, WEFT_ERR_REJECTED);
        CHECK_CONTAINS(line, home.file.string());
        CHECK_CONTAINS(line, "WEFT_JOB_KEY");
        return line;
    };
    for (const mode_t mode : {0644U, 0640U, 0604U, 0620U})
        CHECK_CONTAINS(refusal(home.load("key", mode)), "chmod 600");
    CHECK_CONTAINS(refusal(home.load("\xef\xbb\xbf\r\n")), "is empty");
    CHECK_CONTAINS(refusal(home.load({"\xff\xfek\0", 4})), "UTF-16");
    CHECK_CONTAINS(refusal(home.load(std::string(5000, 'k'))), "more than 4096 bytes");
    must(home.load("key"));
    if (chown(home.file.c_str(), geteuid() + 1, 0) == 0)
        CHECK_CONTAINS(refusal(load_key_file()), "belongs to user");
    CHECK(fs::remove(home.file) && mkfifo(home.file.c_str(), 0600) == 0);
    CHECK_CONTAINS(refusal(load_key_file()), "not a regular file");
}

TEST(root_makes_nothing_in_another_users_home)
{
    const Home home;
    if (chown(home.folder.c_str(), 12345, 12345) != 0)
        skip("it takes root to give a folder away");
    CHECK_CONTAINS(load_key_file().error().message, "sudo -H");
    CHECK(fs::is_empty(home.folder));
}

TEST(with_nowhere_to_make_a_key_file_the_error_says_what_to_set)
{
    const Home home;
    setenv("HOME", "/proc", 1);
    CHECK_CONTAINS(must_fail(load_key_file(), WEFT_ERR_REJECTED), "cannot be made");
    setenv("HOME", (home.folder / "missing").c_str(), 1);
    CHECK_CONTAINS(must_fail(load_key_file(), WEFT_ERR_REJECTED), "set HOME or XDG_CONFIG_HOME");
    CHECK(fs::is_empty(home.folder));
}

} // namespace
