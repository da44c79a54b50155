// SPDX-License-Identifier: BSD-3-Clause
#include "coll/outbox.hpp"

#include <cstring>

namespace weft::coll {

Bytes Outbox::hold(Bytes message, std::size_t most) noexcept
try {
    // Beyond the caches the second copy gains nothing.
    constexpr std::size_t largest = std::size_t{8} << 20;
    if (most > largest || pool_.holds(message))
        return message;
    if (room_.size() < most && used_ == 0) {
        release();
        if (const Result<void *> made = pool_.allocate(most))
            room_ = {static_cast<std::byte *>(*made), most};
    }
    if (message.size() > room_.size() - used_)
        return message;
    const Room copy = room_.subspan(used_, message.size());
    used_ += copy.size();
    std::memcpy(copy.data(), message.data(), copy.size());
    return copy;
} catch (const std::bad_alloc &) {
    return message;
}

void Outbox::release() noexcept
{
    if (!room_.empty())
        (void)pool_.free(std::exchange(room_, {}).data());
}

} // namespace weft::coll
