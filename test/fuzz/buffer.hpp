// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "sandbox.hpp"
#include "target.hpp"

namespace weft::fuzz {

/// Memory that a user gives Weft. ASan guards it on the heap, and known bytes do in a shared pool.
class Buffer {
public:
    /// On the heap if `pool` is null.
    Buffer(std::size_t length, weft_runtime *pool, bool is_checked)
        : pool_(pool), is_checked_(pool && is_checked)
    {
        if (!pool) {
            bytes = {static_cast<std::byte *>(std::calloc(length, 1)), length};
            writable_by_peers().emplace(bytes.data(), length);
            return;
        }
        void *base = nullptr;
        expect_ok(weft_buffer_alloc(pool, length + 2 * margin, &base));
        bytes = {static_cast<std::byte *>(base) + margin, length};
        for (const MutableBytes side : margins())
            std::ranges::fill(side, filler);
    }
    Buffer(const Buffer &) = delete;
    Buffer &operator=(const Buffer &) = delete;

    ~Buffer()
    {
        if (is_checked_)
            for (const MutableBytes side : margins())
                EXPECT(std::ranges::count(side, filler) == margin);
        if (pool_) {
            expect_ok(weft_buffer_free(pool_, bytes.data() - margin));
        } else {
            writable_by_peers().erase(bytes.data());
            std::free(bytes.data());
        }
    }

    MutableBytes bytes;

private:
    static constexpr std::size_t margin = 64;
    static constexpr std::byte filler{0xa5};

    std::array<MutableBytes, 2> margins() const
    {
        return {MutableBytes(bytes.data() - margin, margin),
                MutableBytes(bytes.data() + bytes.size(), margin)};
    }

    weft_runtime *pool_;
    bool is_checked_;
};

} // namespace weft::fuzz
