// SPDX-License-Identifier: BSD-3-Clause
#include "match/posted_queue.hpp"

#include <bit>

namespace weft::match {

Posted *PostedQueue::search(Envelope envelope)
{
    if (Posted *found = passed_count_ != 0 ? oldest_passed(envelope) : nullptr)
        return found;
    // Passing a few again and again costs less than hashing them.
    constexpr unsigned few = 4;
    Posted *near = fresh_.front();
    for (unsigned passed = 0; passed <= few; ++passed, near = fresh_.after(*near))
        if (!near || near->pattern.matches(envelope))
            return near;
    for (Posted &receive : fresh_) {
        if (receive.pattern.matches(envelope))
            return &receive;
        index(receive);
    }
    return nullptr;
}

Posted *PostedQueue::oldest_passed(const Envelope &envelope)
{
    Posted *best = nullptr;
    for (unsigned rest = tables_in_use_; rest != 0; rest &= rest - 1) {
        auto &table = tables_[static_cast<std::size_t>(std::countr_zero(rest))];
        Posted *found = table.oldest(table.access.shape.key(envelope));
        if (found && (!best || found->order_ < best->order_))
            best = found;
    }
    for (Posted &receive : odd_) {
        if (best && best->order_ < receive.order_)
            break;
        if (receive.pattern.matches(envelope))
            return &receive;
    }
    return best;
}

void PostedQueue::index(Posted &receive)
{
    const Shape shape = receive.pattern.shape();
    auto chosen = static_cast<std::size_t>(std::countr_one(tables_in_use_));
    for (std::size_t at = 0; at < max_shapes; ++at)
        if (!tables_[at].empty() && tables_[at].access.shape == shape)
            chosen = at;

    Receives::remove(receive);
    receive.order_ = next_order_++;
    receive.table_ = static_cast<std::uint8_t>(chosen);
    ++passed_count_;
    if (chosen == max_shapes) {
        odd_.push_back(receive);
        return;
    }
    hashed_.push_back(receive);
    tables_[chosen].access.shape = shape;
    tables_[chosen].insert(receive);
    tables_in_use_ |= 1U << chosen;
}

void PostedQueue::unindex(Posted &receive)
{
    const std::size_t table = std::exchange(receive.table_, Posted::not_indexed);
    --passed_count_;
    if (table == max_shapes)
        return;
    tables_[table].remove(receive);
    if (tables_[table].empty())
        tables_in_use_ &= ~(1U << table);
}

} // namespace weft::match
