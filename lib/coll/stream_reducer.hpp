// SPDX-License-Identifier: BSD-3-Clause
// Reduces a message as its pieces arrive, straight from where the link has them.
#pragma once

#include "coll/reduction.hpp"
#include "runtime/segments.hpp"

#include <array>

namespace weft::coll {

class StreamReducer final : public ByteConsumer {
public:
    /// The message is the right operand. `to` may be `left`.
    void start(Reduction reduction, std::size_t element, std::byte *to, const std::byte *left);
    void consume(std::size_t offset, Bytes piece) noexcept override;

private:
    Reduction reduction_ = nullptr;
    std::size_t element_ = 0;
    std::byte *to_ = nullptr;
    const std::byte *left_ = nullptr;
    /// An element that a piece ended in the middle of.
    std::array<std::byte, 2 * sizeof(long double)> split_{};
};

} // namespace weft::coll
