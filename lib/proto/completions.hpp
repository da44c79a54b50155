// SPDX-License-Identifier: BSD-3-Clause
// Where the results of operations go.
#pragma once

#include "proto/operation.hpp"

#include <concepts>
#include <span>

namespace weft::proto {

/// Finished operations, until the user reads them.
struct Completions {
    /// With this many unread, what would add to them is held back, unless it was accepted already.
    static constexpr std::size_t max_unread = std::size_t{1} << 18;

    bool is_at_limit() const { return count >= max_unread; }

    void push(Operation &operation)
    {
        ready.push_back(operation);
        ++count;
        ++pushed;
    }

    void remove(Operation &operation)
    {
        ready.remove(operation);
        --count;
    }

    void move(Operation &operation, Completions &to)
    {
        remove(operation);
        to.push(operation);
    }

    List<Operation, Operation> ready;
    std::size_t count = 0;
    std::size_t requests = 0; ///< Those of them that have WEFT_REQUEST.
    std::uint64_t pushed = 0; ///< Ever, so that it shows whether any are new.
};

/// The caller of a poll. Each front end has its own, which writes completions in its own format.
/// If take() is false, that completion and all later ones stay unread. The poll sets `queue`.
template <typename T>
concept CompletionReader = requires(T &reader, const weft_completion &done) {
    { reader.queue } -> std::convertible_to<const Completions *>;
    { reader.take(done) } -> std::same_as<bool>;
};

/// Fills an array of the C ABI's records. A poll that only makes progress has an empty one.
struct ArrayReader {
    explicit ArrayReader(std::span<weft_completion> room = {})
        : next(room.data()), end(next + room.size())
    {
    }

    [[gnu::always_inline]] bool take(const weft_completion &done)
    {
        if (next == end) [[unlikely]]
            return false;
        // One by one: a wide load of narrow stores would wait until the last send has left the
        // core.
        weft_completion &entry = *next++;
        entry.context = done.context;
        entry.buffer = done.buffer;
        entry.length = done.length;
        entry.lost = done.lost;
        entry.tag = done.tag;
        entry.data = done.data;
        entry.peer = done.peer;
        entry.flags = done.flags;
        entry.status = done.status;
        return true;
    }

    const Completions *queue = nullptr;
    weft_completion *next;
    weft_completion *end;
};

} // namespace weft::proto
