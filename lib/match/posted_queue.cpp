// SPDX-License-Identifier: BSD-3-Clause
#include "match/posted_queue.hpp"

#include <bit>

namespace weft::match {

Posted *PostedQueue::search(Envelope envelope) noexcept
{
    if (Posted *found = indexed_count_ != 0 ? oldest_indexed(envelope) : nullptr)
        return found;
    // Passing a few again and again costs less than hashing them.
    constexpr unsigned few = 4;
    Posted *near = unhashed_.front();
    for (unsigned passed = 0; passed <= few; ++passed, near = unhashed_.after(*near))
        if (!near || near->pattern.matches(envelope))
            return near;
    for (Posted &receive : unhashed_) {
        if (receive.pattern.matches(envelope))
            return &receive;
        index(receive);
    }
    return nullptr;
}

Posted *PostedQueue::oldest_indexed(const Envelope &envelope)
{
    Posted *best = nullptr;
    for (unsigned rest = tables_in_use_; rest != 0; rest &= rest - 1) {
        auto &table = tables_[static_cast<std::size_t>(std::countr_zero(rest))];
        Posted *found = table.oldest(table.access.shape.key(envelope));
        if (found && (!best || found->order_ < best->order_))
            best = found;
    }
    for (Posted &receive : overflow_) {
        if (best && best->order_ < receive.order_)
            break;
        if (receive.pattern.matches(envelope))
            return &receive;
    }
    return best;
}

void PostedQueue::index(Posted &receive)
{
    const MatchMask shape = receive.pattern.shape();
    auto chosen = static_cast<std::size_t>(std::countr_one(tables_in_use_));
    for (std::size_t at = 0; at < max_masks; ++at)
        if (!tables_[at].empty() && tables_[at].access.shape == shape)
            chosen = at;

    Receives::remove(receive);
    receive.order_ = next_order_++;
    receive.table_ = static_cast<std::uint8_t>(chosen);
    ++indexed_count_;
    if (chosen == max_masks) {
        overflow_.push_back(receive);
        return;
    }
    hashed_.push_back(receive);
    tables_[chosen].access.shape = shape;
    tables_[chosen].insert(receive);
    tables_in_use_ |= 1U << chosen;
}

void PostedQueue::unindex(Posted &receive) noexcept
{
    const std::size_t table = std::exchange(receive.table_, Posted::not_indexed);
    --indexed_count_;
    if (has_context_index_) [[unlikely]]
        remove_from_indexes(receive);
    if (table == max_masks)
        return;
    tables_[table].remove(receive);
    if (tables_[table].empty())
        tables_in_use_ &= ~(1U << table);
}

void PostedQueue::rename_source(PeerId from, PeerId to)
{
    // The source is part of a hash key, so all are unhashed again, from the newest backwards.
    while (indexed_count_ != 0) {
        Posted *newest = hashed_.back();
        if (!newest || (overflow_.back() && overflow_.back()->order_ > newest->order_))
            newest = overflow_.back();
        remove(*newest);
        unhashed_.insert_after(nullptr, *newest);
    }
    for (Posted &receive : unhashed_)
        if (receive.pattern.wanted.source == from)
            receive.pattern.wanted.source = to;
}

Posted *PostedQueue::find_context(std::uint64_t context, NumberOf context_of)
{
    if (ContextIndex<Posted> *context_index = complete(by_context_, context_of))
        return context_index->find(context);
    // From both ends at once, since receives tend to be canceled in order or in reverse.
    std::size_t steps = 0;
    Posted *found = nullptr;
    for (Receives *list : {&hashed_, &overflow_, &unhashed_}) {
        for (Posted *older = list->front(), *newer = list->back(); older && !found; steps += 2) {
            if (context_of(*older) == context)
                found = older;
            else if (context_of(*newer) == context)
                found = newer;
            else if (older == newer || list->after(*older) == newer)
                break;
            older = list->after(*older);
            newer = list->before(*newer);
        }
    }
    by_context_.note_walk(steps);
    return found;
}

ContextIndex<Posted> *PostedQueue::complete(LazyIndex &finder, NumberOf number_of) noexcept
try {
    if (finder.long_walks < LazyIndex::walks_before_indexing)
        return nullptr;
    if (!finder.context_index)
        finder.context_index = std::make_unique<ContextIndex<Posted>>();
    has_context_index_ = true;
    // Only one that has been passed tells when it leaves.
    for (Posted &receive : unhashed_)
        index(receive);
    for (Receives *list : {&hashed_, &overflow_}) {
        Posted *first = nullptr;
        for (Posted *at = list->back(); at && at->order_ >= finder.order_end;
             at = list->before(*at))
            first = at;
        for (Posted *at = first; at; at = list->after(*at))
            finder.context_index->add(*at, number_of(*at));
    }
    finder.order_end = next_order_;
    return finder.context_index.get();
} catch (const std::bad_alloc &) {
    finder = {};
    return nullptr;
}

void PostedQueue::remove_from_indexes(const Posted &receive)
{
    has_context_index_ = indexed_count_ >= LazyIndex::few;
    for (LazyIndex *finder : {&by_context_, &by_source_}) {
        if (!has_context_index_)
            *finder = {};
        else if (finder->context_index && receive.order_ < finder->order_end)
            finder->context_index->remove(receive);
    }
}

} // namespace weft::match
