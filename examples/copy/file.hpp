// SPDX-License-Identifier: BSD-3-Clause
// The two ends of a copy, as files. Nothing here is about Weft.
#pragma once

#include <weft/result.hpp>

#include <cstdint>
#include <cstdio>
#include <memory>
#include <span>
#include <string>

struct CloseFile {
    void operator()(std::FILE *file) const { std::fclose(file); }
};
using File = std::unique_ptr<std::FILE, CloseFile>;

class Source {
public:
    static weft::Result<Source> open(const std::string &path);

    /// Fills `room` unless the file ends first, and returns how many bytes that was.
    weft::Result<std::size_t> read(std::span<char> room);
    /// 0 if it is not known, as for a pipe.
    std::uint64_t size() const { return size_; }

private:
    std::string path_;
    File file_;
    std::uint64_t size_ = 0;
};

/// A file that gets its name only when it is whole. Until then it has none, so that even a kill
/// leaves nothing; where the file system cannot do that, it has a hidden one.
class Destination {
public:
    static weft::Result<Destination> create(const std::string &path);

    Destination(Destination &&) = default;
    ~Destination();

    weft::Result<> write(std::span<const char> bytes);
    /// Puts the file on the disk and under its name, in place of any other.
    weft::Result<> commit();

private:
    explicit Destination(const std::string &path);

    std::string path_;
    std::string directory_;
    std::string hidden_path_;
    bool has_hidden_name_ = false;
    File file_;
};
