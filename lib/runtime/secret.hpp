// SPDX-License-Identifier: BSD-3-Clause
// A key that is wiped from memory when it is destroyed, and the HMAC that derives one from another.
#pragma once

#include "runtime/segments.hpp"

#include <array>

namespace weft {

struct Secret : std::array<std::byte, 32> {
    Secret() : array{} {}
    Secret(const array &key) : array(key) {}
    Secret(const Secret &) = default;
    Secret &operator=(const Secret &) = default;
    ~Secret();
};

/// HMAC-SHA-256. It throws std::bad_alloc if OpenSSL fails.
Secret hmac(Bytes key, Bytes message);

} // namespace weft
