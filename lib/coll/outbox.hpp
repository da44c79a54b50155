// SPDX-License-Identifier: BSD-3-Clause
// Copies of what an operation sends to local members, in the shared pool. While two members swap
// data neither can help the other, and then two plain copies take less than the kernel's one.
#pragma once

#include "runtime/segments.hpp"
#include "runtime/shared_pool.hpp"

namespace weft::coll {

class Outbox {
public:
    explicit Outbox(SharedPool &pool) : pool_(pool) {}
    Outbox(const Outbox &) = delete;
    Outbox &operator=(const Outbox &) = delete;
    ~Outbox() { release(); }

    /// Returns the copy, or `message` if there is none. `most` bytes are held until clear().
    Bytes hold(Bytes message, std::size_t most) noexcept;
    void clear() { used_ = 0; }
    std::size_t size() const { return room_.size(); }

private:
    void release() noexcept;

    SharedPool &pool_;
    Room room_;
    std::size_t used_ = 0;
};

} // namespace weft::coll
