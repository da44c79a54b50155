// SPDX-License-Identifier: BSD-3-Clause
// Receives that wait for a message.
#pragma once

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
    /// Receives of further shapes are searched as a list.
    static constexpr std::size_t max_shapes = 8;

    void push(Posted &receive) { fresh_.push_back(receive); }

    /// The oldest receive that matches, or null.
    Posted *find(const Envelope &envelope)
    {
        Posted *oldest = fresh_.front();
        if (passed_count_ == 0 && (!oldest || oldest->pattern.matches(envelope))) [[likely]]
            return oldest;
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
        for (Receives *list : {&hashed_, &odd_, &fresh_})
            for (Posted &receive : *list)
                visit(receive);
    }

    /// About oldest first, while `visit` is true.
    void visit_while(auto &&visit)
    {
        for (Receives *list : {&hashed_, &odd_, &fresh_})
            for (const Posted &receive : *list)
                if (!visit(receive))
                    return;
    }

    /// From both ends at once, since receives tend to be canceled in order or in reverse.
    Posted *find_if(auto &&is_it)
    {
        for (Receives *list : {&hashed_, &odd_, &fresh_}) {
            Posted *newer = list->back();
            for (Posted &older : *list) {
                if (is_it(older))
                    return &older;
                if (is_it(*newer))
                    return newer;
                newer = list->before(*newer);
            }
        }
        return nullptr;
    }

private:
    struct Access {
        Shape shape;
        Key key(const Posted &receive) const { return shape.key(receive.pattern.wanted); }
        static IndexLinks<Posted> &links(Posted &receive) { return receive.links; }
    };
    using Receives = List<Posted, Posted>;

    Posted *search(Envelope envelope);
    Posted *oldest_passed(const Envelope &envelope);
    void index(Posted &receive);
    void unindex(Posted &receive);

    Receives fresh_; ///< Newer than all that were passed.
    std::size_t passed_count_ = 0;
    Receives hashed_;
    Receives odd_; ///< Passed when no table was free for their shape.
    std::uint64_t next_order_ = 0;
    unsigned tables_in_use_ = 0; ///< A bit for each table that is not empty.
    std::array<KeyIndex<Posted, Access>, max_shapes> tables_;
};

} // namespace weft::match
