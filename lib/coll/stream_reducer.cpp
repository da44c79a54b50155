// SPDX-License-Identifier: BSD-3-Clause
#include "coll/stream_reducer.hpp"

#include "runtime/assert.hpp"
#include "runtime/mapping.hpp"

namespace weft::coll {

void StreamReducer::consume(std::size_t offset, Bytes piece) noexcept
{
    const std::size_t element = job_.element;
    WEFT_ASSERT(element != 0 && element <= split_.size());
    while (!piece.empty()) {
        const std::size_t begun = offset % element;
        std::size_t taken = piece.size() - piece.size() % element;
        if (begun == 0 && taken != 0) {
            reduce(offset, piece.first(taken));
        } else {
            taken = std::min(piece.size(), element - begun);
            std::memcpy(&split_[begun], piece.data(), taken);
            if (begun + taken == element)
                reduce(offset - begun, Bytes(split_).first(element));
        }
        offset += taken;
        piece = piece.subspan(taken);
    }
}

void StreamReducer::reduce(std::size_t offset, Bytes elements) const
{
    if (!job_.is_shared)
        return job_.reduction(job_.to + offset, job_.left + offset, elements.data(),
                              elements.size());
    // A store first fetches its line, which is slow if a distant core has read that. A long memcpy
    // does not, so the results pass through the first-level cache.
    alignas(cache_line) std::array<std::byte, std::size_t{32} << 10> results;
    for (std::size_t at = 0; at < elements.size(); at += results.size()) {
        const std::size_t length = std::min(results.size(), elements.size() - at);
        job_.reduction(results.data(), job_.left + offset + at, &elements[at], length);
        std::memcpy(job_.to + offset + at, results.data(), length);
    }
}

} // namespace weft::coll
