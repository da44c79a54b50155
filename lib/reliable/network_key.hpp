// SPDX-License-Identifier: BSD-3-Clause
// The job key of a network link: the one that was given, or else that of the user's key file.
#pragma once

#include "runtime/key_file.hpp"
#include "runtime/text.hpp"

namespace weft::reliable {

class NetworkKey {
public:
    /// A link opens without a key, so that its worker still serves local peers.
    explicit NetworkKey(const JobKey &given)
        : key_(given.is_set() ? given : load_key_file()), is_given_(given.is_set())
    {
    }

    /// Tries the file again if it has failed, since the user may have mended it.
    const Result<JobKey> &load() { return key_ ? key_ : key_ = load_key_file(); }
    const Result<JobKey> &last() const { return key_; }

    std::string explain_mismatch() const
    {
        if (is_given_)
            return "its job key differs; give both sides the same WEFT_JOB_KEY";
        const Result<std::string> path = key_file_path();
        return fmt::format("its job key differs; copy {} from one host to all others, or give both "
                           "sides the same WEFT_JOB_KEY",
                           path ? quote(*path, 400) : "the job key file");
    }

private:
    Result<JobKey> key_;
    bool is_given_;
};

} // namespace weft::reliable
