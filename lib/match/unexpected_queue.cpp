// SPDX-License-Identifier: BSD-3-Clause
#include "match/unexpected_queue.hpp"

#include <bit>

namespace weft::match {

UnexpectedQueue::UnexpectedQueue()
{
    for (std::size_t at = 0; at < tables_.size(); ++at)
        tables_[at].index.access.table = at;
}

UnexpectedQueue::Table *UnexpectedQueue::table_for(const MatchMask &shape)
{
    Table *spare = nullptr;
    for (Table &table : tables_) {
        if (table.index.access.shape == shape)
            return &table;
        if (!spare && table.index.empty())
            spare = &table;
    }
    if (spare)
        spare->index.access.shape = shape;
    return spare;
}

Unexpected *UnexpectedQueue::search(const Pattern &pattern)
{
    Table *table = table_for(pattern.shape());
    Unexpected *message = front();
    if (table && table->newest) {
        if (Unexpected *found = table->index.oldest(pattern.key()))
            return found;
        message = messages_.after(*table->newest);
    }
    for (; message && !pattern.matches(message->envelope); message = messages_.after(*message)) {
        if (!table)
            continue;
        table->index.insert(*message);
        table->newest = message;
        message->tables_ |= static_cast<std::uint8_t>(1U << table->index.access.table);
    }
    return message;
}

void UnexpectedQueue::unindex(Unexpected &message)
{
    for (unsigned rest = std::exchange(message.tables_, 0); rest != 0; rest &= rest - 1) {
        Table &table = tables_[static_cast<std::size_t>(std::countr_zero(rest))];
        table.index.remove(message);
        if (table.newest == &message)
            table.newest = messages_.before(message);
    }
}

} // namespace weft::match
