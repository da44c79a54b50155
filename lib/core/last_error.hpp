// SPDX-License-Identifier: BSD-3-Clause
// The text behind weft_last_error. Results on the data path are a bare status, with this beside.
#pragma once

#include "runtime/text.hpp"
#include "runtime/unwinding.hpp"

#include <array>
#include <string_view>

namespace weft::core {

/// It has no destructor: a thread's own objects end before the static ones, whose closing may fail.
class LastError {
public:
    void set(std::string_view text) { text_[text.copy(text_.data(), text_.size() - 1)] = '\0'; }
    const char *c_str() const { return text_.data(); }

private:
    std::array<char, 1024> text_{};
};

inline constinit thread_local LastError last_error;

[[gnu::cold]] inline Status refuse(const Error &error)
{
    last_error.set(error.message);
    return error.status;
}

[[gnu::cold]] inline Status refuse(const std::exception &thrown)
{
    if (dynamic_cast<const UsedAfterFork *>(&thrown)) {
        last_error.set("this process is a forked child, and what its parent opened stays the "
                       "parent's; fork before starting Weft, or exec");
        return WEFT_ERR_INVALID;
    }
    last_error.set(dynamic_cast<const OutOfDescriptors *>(&thrown)
                       ? "out of descriptors; raise the descriptor limit with `ulimit -n`"
                       : no_memory);
    return WEFT_ERR_RESOURCE;
}

} // namespace weft::core
