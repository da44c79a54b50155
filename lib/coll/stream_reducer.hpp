// SPDX-License-Identifier: BSD-3-Clause
// Reduces a message as its pieces arrive, straight from where the link has them.
#pragma once

#include "coll/reduction.hpp"
#include "runtime/segments.hpp"

#include <array>

namespace weft::coll {

class StreamReducer final : public ByteConsumer {
public:
    /// The message is the right operand.
    struct Job {
        Reduction reduction;
        std::size_t element;
        std::byte *to;
        const std::byte *left; ///< It may be `to`.
        bool is_shared;        ///< Other processes read `to` where it lies.
    };

    void start(const Job &job) { job_ = job; }
    void consume(std::size_t offset, Bytes piece) noexcept override;

private:
    void reduce(std::size_t offset, Bytes elements) const;

    Job job_{};
    /// An element that a piece ended in the middle of.
    std::array<std::byte, 2 * sizeof(long double)> split_{};
};

} // namespace weft::coll
