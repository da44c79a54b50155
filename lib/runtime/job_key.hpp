// SPDX-License-Identifier: BSD-3-Clause
// The secret that a job's endpoints share. Only proofs made with it leave the process.
#pragma once

#include "runtime/secret.hpp"
#include "runtime/segments.hpp"

#include <array>
#include <memory>
#include <string_view>

namespace weft {

/// Its copies share the secret, and the last of them wipes it.
class JobKey {
public:
    using Proof = std::array<std::byte, 16>;

    JobKey() = default;
    explicit JobKey(std::string_view secret);

    bool is_set() const { return text_ != nullptr; }

    /// HMAC-SHA-256 of the statement, cut to 128 bits.
    Proof prove(Bytes statement) const;
    bool verify(Bytes statement, const Proof &proof) const;
    /// A key for one use: the whole HMAC-SHA-256 of its label.
    Secret derive(std::string_view label) const;

private:
    struct Text;

    Bytes bytes() const;

    std::shared_ptr<const Text> text_;
};

} // namespace weft
