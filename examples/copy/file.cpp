// SPDX-License-Identifier: BSD-3-Clause
#include "file.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <random>
#include <system_error>

namespace {

constexpr mode_t anyone_as_umask_allows = 0666;

std::string remedy_for(int code)
{
    switch (code) {
    case ENOSPC:
    case EDQUOT:
        return "make room, or choose another disk";
    case EFBIG:
        return "raise `ulimit -f`, or choose another file system";
    case EISDIR:
        return "name a file";
    default:
        return "check the path and its permissions";
    }
}

weft::Error cannot(const std::string &verb, const std::string &path, int code = errno)
{
    return {WEFT_ERR_RESOURCE, "cannot " + verb + " '" + path + "': " +
                                   std::generic_category().message(code) + "; " + remedy_for(code)};
}

} // namespace

weft::Result<Source> Source::open(const std::string &path)
{
    Source source;
    source.path_ = path;
    source.file_.reset(std::fopen(path.c_str(), "rbe"));
    struct stat status{};
    if (!source.file_ || fstat(fileno(source.file_.get()), &status) != 0)
        return cannot("read", path);
    if (S_ISDIR(status.st_mode))
        return cannot("read", path, EISDIR);
    source.size_ = static_cast<std::uint64_t>(status.st_size);
    return source;
}

weft::Result<std::size_t> Source::read(std::span<char> room)
{
    const std::size_t length = std::fread(room.data(), 1, room.size(), file_.get());
    if (std::ferror(file_.get()))
        return cannot("read", path_);
    return length;
}

Destination::Destination(const std::string &path)
    : path_(path), directory_(path.substr(0, path.rfind('/') + 1) + "."),
      hidden_path_(directory_ + "/.weft-copy-" + std::to_string(std::random_device()()))
{
}

weft::Result<Destination> Destination::create(const std::string &path)
{
    // A rename would replace a device such as /dev/null, and fail late on a directory.
    struct stat status{};
    if (stat(path.c_str(), &status) != 0) {
        if (errno != ENOENT || path.empty())
            return cannot("create", path);
    } else if (!S_ISREG(status.st_mode)) {
        return weft::Error{WEFT_ERR_INVALID, "'" + path + "' is not a regular file; name one"};
    }

    Destination made(path);
    constexpr int flags = O_WRONLY | O_CLOEXEC;
    int descriptor = open(made.directory_.c_str(), flags | O_TMPFILE, anyone_as_umask_allows);
    if (descriptor < 0 && errno == EOPNOTSUPP) {
        made.has_hidden_name_ = true;
        descriptor =
            open(made.hidden_path_.c_str(), flags | O_CREAT | O_EXCL, anyone_as_umask_allows);
    }
    if (descriptor >= 0)
        made.file_.reset(fdopen(descriptor, "wb"));
    if (!made.file_)
        return cannot("create", path);
    return made;
}

Destination::~Destination()
{
    if (file_ && has_hidden_name_)
        unlink(hidden_path_.c_str());
}

weft::Result<> Destination::write(std::span<const char> bytes)
{
    if (std::fwrite(bytes.data(), 1, bytes.size(), file_.get()) != bytes.size())
        return cannot("write", path_);
    return {};
}

weft::Result<> Destination::commit()
{
    const int descriptor = fileno(file_.get());
    if (std::fflush(file_.get()) != 0 || fsync(descriptor) != 0)
        return cannot("write", path_);

    // A link cannot replace a file, so the name is reached through the hidden one.
    const std::string nameless = "/proc/self/fd/" + std::to_string(descriptor);
    has_hidden_name_ = has_hidden_name_ || linkat(AT_FDCWD, nameless.c_str(), AT_FDCWD,
                                                  hidden_path_.c_str(), AT_SYMLINK_FOLLOW) == 0;
    if (!has_hidden_name_ || std::rename(hidden_path_.c_str(), path_.c_str()) != 0)
        return cannot("create", path_);
    has_hidden_name_ = false;

    // A directory that may be written to but not read cannot be synced.
    const File directory(std::fopen(directory_.c_str(), "re"));
    if (directory && fsync(fileno(directory.get())) != 0)
        return cannot("save the name of", path_);
    return {};
}
