// SPDX-License-Identifier: BSD-3-Clause
// Receives that wait for a message.
#pragma once

#include "match/context_index.hpp"
#include "match/pattern.hpp"
#include "runtime/list.hpp"

#include <array>

namespace weft::match {

struct Posted : ListNode<Posted> {
    Pattern pattern;

private:
    friend class PostedQueue;
    static constexpr std::uint8_t not_indexed = 0xff;

    std::uint8_t table_ = not_indexed;
    std::uint64_t order_;

public:
    IndexLinks<Posted> links; ///< Free for another index while the receive is not queued.
};

/// Receives are hashed only once a message has passed several by, so traffic that arrives in the
/// order of its receives never pays for a table.
class PostedQueue {
public:
    /// Receives of further masks are searched as a list.
    static constexpr std::size_t max_masks = 8;

    void push(Posted &receive) { unhashed_.push_back(receive); }
    bool empty() const { return unhashed_.empty() && indexed_count_ == 0; }

    /// The oldest receive that matches, or null.
    Posted *find(const Envelope &envelope)
    {
        if (indexed_count_ == 0) [[likely]] {
            if (unhashed_.empty()) [[unlikely]]
                return nullptr;
            if (Posted &oldest = *unhashed_.begin(); oldest.pattern.matches(envelope)) [[likely]]
                return &oldest;
        }
        return search(envelope);
    }

    void remove(Posted &receive)
    {
        Receives::remove(receive);
        if (receive.table_ != Posted::not_indexed) [[unlikely]]
            unindex(receive);
    }

    /// `visit` may remove the receive that it is given.
    void for_each(auto &&visit)
    {
        for (Receives *list : {&hashed_, &overflow_, &unhashed_})
            for (Posted &receive : *list)
                visit(receive);
    }

    /// About oldest first, while `visit` is true.
    void visit_while(auto &&visit)
    {
        for (Receives *list : {&hashed_, &overflow_, &unhashed_})
            for (const Posted &receive : *list)
                if (!visit(receive))
                    return;
    }

    // These two walk the queue, until that has been long so often that an index by context pays.

    using NumberOf = std::uint64_t (*)(const Posted &);
    /// One with that context, or null. `context_of` is the same in every call.
    Posted *find_context(std::uint64_t context, NumberOf context_of);

    /// Those that name the source. `end` must remove the receive that it is given.
    void end_all_from(PeerId source, auto &&end)
    {
        if (ContextIndex<Posted> *context_index = complete(by_source_, source_of)) {
            // The last to go may take the context index with it, and the walk then finds the rest.
            while (Posted *receive =
                       by_source_.context_index ? context_index->find(number(source)) : nullptr)
                end(*receive);
            if (by_source_.context_index)
                return;
        }
        std::size_t steps = 0;
        for_each([&](Posted &receive) {
            ++steps;
            if (receive.pattern.wanted.source == source)
                end(receive);
        });
        by_source_.note_walk(steps);
    }

    /// Receives that name `from` name `to` instead, and keep their places in the order.
    void rename_source(PeerId from, PeerId to);

private:
    struct Access {
        MatchMask shape;
        Key key(const Posted &receive) const { return shape.key(receive.pattern.wanted); }
        static IndexLinks<Posted> &links(Posted &receive) { return receive.links; }
    };
    using Receives = List<Posted, Posted>;

    struct LazyIndex {
        /// A walk of up to this many is short, and fewer receives need no context index.
        static constexpr std::size_t few = 256;
        /// About what it costs to make one.
        static constexpr unsigned walks_before_indexing = 16;

        void note_walk(std::size_t steps) { long_walks += steps > few ? 1 : 0; }

        std::unique_ptr<ContextIndex<Posted>> context_index;
        std::uint64_t order_end = 0; ///< The index has the receives of a lower order.
        unsigned long_walks = 0;
    };

    static std::uint64_t number(PeerId source) { return static_cast<weft_peer>(source); }
    static std::uint64_t source_of(const Posted &at) { return number(at.pattern.wanted.source); }
    /// Its context index, with every receive in it. Null if it is better to walk, or memory is
    /// short.
    ContextIndex<Posted> *complete(LazyIndex &finder, NumberOf number_of) noexcept;
    void remove_from_indexes(const Posted &receive);

    Posted *search(Envelope envelope) noexcept;
    Posted *oldest_indexed(const Envelope &envelope);
    void index(Posted &receive);
    void unindex(Posted &receive) noexcept;

    Receives unhashed_; ///< Newer than all that were passed.
    std::size_t indexed_count_ = 0;
    bool has_context_index_ = false;
    Receives hashed_;
    Receives overflow_; ///< Passed when no table was free for their mask.
    std::uint64_t next_order_ = 0;
    unsigned tables_in_use_ = 0; ///< A bit for each table that is not empty.
    std::array<KeyIndex<Posted, Access>, max_masks> tables_;
    LazyIndex by_context_;
    LazyIndex by_source_;
};

} // namespace weft::match
