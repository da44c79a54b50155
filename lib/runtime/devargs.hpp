// SPDX-License-Identifier: BSD-3-Clause
// The text of one --vdev=weft_DRIVER0,key=value option.
#pragma once

#include "runtime/clock.hpp"
#include "runtime/result.hpp"
#include "runtime/stats.hpp"

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace weft {

/// Ask for every key that is valid, then call finish(). A wrong value reads as the fallback and
/// is reported there, so that the code that asks needs no checks of its own. Keys are literals.
class Devargs {
public:
    static constexpr std::string_view prefix = "weft_";
    static Result<Devargs> parse(std::string_view text);

    /// "weft_shm0"
    const std::string &device() const { return device_; }
    /// "shm"
    const std::string &driver() const { return driver_; }

    std::optional<std::string> text(const char *key);
    std::string text(const char *key, const char *fallback);
    /// Digits, and then K, M or G for powers of 1024.
    std::size_t size(const char *key, std::size_t fallback, std::size_t least, std::size_t most);
    /// Digits, and then "s" or "ms".
    Duration duration(const char *key, Duration fallback);
    /// The same, or "auto", which is the default and gives nothing.
    std::optional<Duration> duration_or_auto(const char *key);
    /// 0 or 1.
    bool flag(const char *key, bool fallback);

    /// Records that a key is missing or its value wrong. `expected` reads like "a power of two".
    void refuse(std::string_view key, std::string_view expected);

    /// The first key that no one asked for, with the valid ones; or else the first wrong value.
    Result<> finish() const;

    /// The keys that were asked for and have a value, given or not.
    const StatsRow &in_effect() const { return in_effect_; }

private:
    std::optional<std::string> find(std::string_view key) const;
    std::optional<std::string> ask(const char *key, std::string_view fallback);

    std::string device_;
    std::string driver_;
    std::vector<std::pair<std::string, std::string>> pairs_;
    std::vector<std::string> valid_keys_;
    StatsRow in_effect_;
    Result<> outcome_;
};

} // namespace weft
