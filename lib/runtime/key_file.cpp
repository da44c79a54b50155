// SPDX-License-Identifier: BSD-3-Clause
#include "runtime/key_file.hpp"

#include "runtime/descriptor.hpp"
#include "runtime/limits.hpp"
#include "runtime/random.hpp"
#include "runtime/text.hpp"
#include "runtime/unwinding.hpp"

#include <fcntl.h>
#include <openssl/crypto.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <system_error>

namespace weft {
namespace {

constexpr std::size_t longest_key_file = 4096;
constexpr std::string_view job_key_hint = ", or give every process the same WEFT_JOB_KEY";

template <std::size_t Size>
struct KeyText : std::array<char, Size> {
    ~KeyText() { OPENSSL_cleanse(this->data(), Size); }
};

Error unusable(const std::string &path, std::string_view problem_and_remedy)
{
    return make_error(WEFT_ERR_REJECTED, "the job key file {} {}{}", quote(path, 400),
                      problem_and_remedy, job_key_hint);
}

/// The XDG specification has a relative path ignored.
std::string absolute_path_in(const char *variable)
{
    const char *value = secure_getenv(variable);
    return value && value[0] == '/' ? value : "";
}

/// Makes the folders that lead to a file. A failure shows when the file is made.
void make_folders_for(const std::string &path)
{
    for (std::size_t end = 0; (end = path.find('/', end + 1)) != std::string::npos;)
        mkdir(path.substr(0, end).c_str(), S_IRWXU);
}

/// `sudo -E` keeps the user's HOME, and folders of root's in it would lock that user out.
bool is_root_in_a_users_folder(std::string path)
{
    struct stat status{};
    while (stat(path.c_str(), &status) != 0 && !path.empty())
        path.erase(path.rfind('/'));
    return geteuid() == 0 && status.st_uid != 0 && (status.st_mode & S_IWOTH) == 0;
}

/// Returns 0 or an errno value. The file gets its name only once it is whole, and by link(2), which
/// fails for all callers but the first, also on NFS.
int make_key_file(const std::string &path)
{
    KeyText<65> text;
    fmt::format_to(text.data(), "{:016x}{:016x}{:016x}{:016x}\n", random_id(), random_id(),
                   random_id(), random_id());
    if (soft_limit(RLIMIT_FSIZE) < text.size())
        return EFBIG; // Writing would raise SIGXFSZ.

    make_folders_for(path);
    const std::string draft = fmt::format("{}.{}", path, random_id());
    const Descriptor file = Descriptor::open(
        ::open, draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (!file)
        return errno;
    errno = ENOSPC; // For a short write.
    const bool made = write(file.get(), text.data(), text.size()) == std::ssize(text) &&
                      fsync(file.get()) == 0 &&
                      (::link(draft.c_str(), path.c_str()) == 0 || errno == EEXIST);
    const int code = made ? 0 : errno;
    unlink(draft.c_str());
    return code;
}

Result<> check_private(const std::string &path, const Descriptor &file)
{
    struct stat status{};
    if (fstat(file.get(), &status) != 0 || !S_ISREG(status.st_mode))
        return unusable(path, "is not a regular file; remove it");
    if (status.st_uid != geteuid())
        return unusable(path, fmt::format("belongs to user {} and not to user {}; set "
                                          "XDG_CONFIG_HOME to a folder of this user's",
                                          status.st_uid, geteuid()));
    if ((status.st_mode & (S_IRWXG | S_IRWXO)) != 0)
        return unusable(path, "is open to other users; run chmod 600 on it");
    return {};
}

/// It works in place, so as to leave no copy of the key.
Result<JobKey> parse_key(const std::string &path, std::span<char> content)
{
    constexpr std::string_view utf8_mark = "\xef\xbb\xbf";
    constexpr std::string_view blanks = " \t";
    std::string_view text(content.data(), content.size());
    if (text.size() > longest_key_file)
        return unusable(path, fmt::format("has more than {} bytes; shorten it", longest_key_file));
    if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff"))
        return unusable(path, "is saved as UTF-16; save it as UTF-8");
    const auto is_line_end = [](char letter) { return letter == '\r' || letter == '\n'; };
    text.remove_suffix(std::ranges::remove_if(content, is_line_end).size());
    while (text.starts_with(utf8_mark))
        text.remove_prefix(utf8_mark.size());
    text = text.substr(0, text.find_last_not_of(blanks) + 1);
    if (text.empty())
        return unusable(path, "is empty; remove it, so that Weft makes a new one");
    return JobKey(text.substr(text.find_first_not_of(blanks)));
}

} // namespace

Result<std::string> key_file_path()
{
    if (const std::string folder = absolute_path_in("XDG_CONFIG_HOME"); !folder.empty())
        return folder + "/weft/job-key";
    if (const std::string home = absolute_path_in("HOME"); access(home.c_str(), F_OK) == 0)
        return home + "/.config/weft/job-key";
    return make_error(WEFT_ERR_REJECTED,
                      "there is no home folder for the job key file; set HOME or XDG_CONFIG_HOME{}",
                      job_key_hint);
}

Result<JobKey> load_key_file()
{
    const std::string path = WEFT_TRY(key_file_path());
    const auto failure = [&](const char *action, int code, const char *remedy) {
        throw_if_shortage(code);
        return unusable(path, fmt::format("cannot be {}: {}; {}", action,
                                          std::generic_category().message(code), remedy));
    };
    // Opening a FIFO would block.
    const auto open_file = [&] {
        return Descriptor::open(::open, path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    };
    Descriptor file = open_file();
    if (!file && (errno == ENOENT || errno == ENOTDIR)) {
        if (is_root_in_a_users_folder(path))
            return unusable(path, "would be root's, in another user's folder; run with `sudo -H`");
        if (const int code = make_key_file(path); code != 0)
            return failure("made", code,
                           code == EFBIG ? "raise `ulimit -f`"
                                         : "set XDG_CONFIG_HOME to a folder that can be written");
        file = open_file();
    }
    if (!file)
        return failure("read", errno, "check its owner, and that of its folders");
    WEFT_TRY(check_private(path, file));

    KeyText<longest_key_file + 1> text;
    const ssize_t length = read(file.get(), text.data(), text.size());
    if (length < 0)
        return failure("read", errno, "check its file system");
    return parse_key(path, {text.data(), static_cast<std::size_t>(length)});
}

} // namespace weft
