// SPDX-License-Identifier: BSD-3-Clause
#include "coll/stream_reducer.hpp"

#include "runtime/assert.hpp"

namespace weft::coll {

void StreamReducer::start(Reduction reduction, std::size_t element, std::byte *to,
                          const std::byte *left)
{
    WEFT_ASSERT(element != 0 && element <= split_.size());
    reduction_ = reduction;
    element_ = element;
    to_ = to;
    left_ = left;
}

void StreamReducer::consume(std::size_t offset, Bytes piece) noexcept
{
    while (!piece.empty()) {
        const std::size_t begun = offset % element_;
        std::size_t taken = piece.size() - piece.size() % element_;
        if (begun == 0 && taken != 0) {
            reduction_(to_ + offset, left_ + offset, piece.data(), taken);
        } else {
            taken = std::min(piece.size(), element_ - begun);
            std::memcpy(&split_[begun], piece.data(), taken);
            if (const std::size_t start = offset - begun; begun + taken == element_)
                reduction_(to_ + start, left_ + start, split_.data(), element_);
        }
        offset += taken;
        piece = piece.subspan(taken);
    }
}

} // namespace weft::coll
