// SPDX-License-Identifier: BSD-3-Clause
// The secret that a job's endpoints share. Only proofs made with it leave the process.
#pragma once

#include "runtime/segments.hpp"

#include <array>
#include <string>
#include <utility>

namespace weft {

class JobKey {
public:
    using Proof = std::array<std::byte, 16>;

    JobKey() = default;
    explicit JobKey(std::string secret) : secret_(std::move(secret)) {}

    bool is_set() const { return !secret_.empty(); }

    /// HMAC-SHA-256 of the statement, cut to 128 bits.
    Proof prove(Bytes statement) const;
    bool verify(Bytes statement, const Proof &proof) const;
    /// A key for one use: the whole HMAC-SHA-256 of its label.
    std::array<std::byte, 32> derive(std::string_view label) const;

private:
    std::string secret_;
};

} // namespace weft
