// SPDX-License-Identifier: BSD-3-Clause
// Finds items by a number that they were not laid out for. It has records of its own, so the items
// pay nothing while there is none.
#pragma once

#include "match/key_index.hpp"

#include <deque>

namespace weft::match {

template <typename T>
class ContextIndex {
public:
    /// Throws if memory is short, and is then unchanged.
    void add(T &item, std::uint64_t number)
    {
        Entry &entry =
            spare_ ? *std::exchange(spare_, spare_->by_item.next_key) : entries_.emplace_back();
        entry.item = &item;
        entry.number = number;
        by_item_.insert(entry);
        by_number_.insert(entry);
    }

    /// If it is here.
    void remove(const T &item)
    {
        Entry *entry = by_item_.oldest(ByItem::key(&item));
        if (!entry)
            return;
        by_item_.remove(*entry);
        by_number_.remove(*entry);
        entry->by_item.next_key = std::exchange(spare_, entry);
    }

    /// The first that was added with this number, or null.
    T *find(std::uint64_t number)
    {
        const Entry *entry = by_number_.oldest({number, 0});
        return entry ? entry->item : nullptr;
    }

private:
    struct Entry {
        T *item;
        std::uint64_t number;
        IndexLinks<Entry> by_item;
        IndexLinks<Entry> by_number;
    };
    struct ByItem {
        static Key key(const T *item) { return {reinterpret_cast<std::uintptr_t>(item), 0}; }
        static Key key(const Entry &entry) { return key(entry.item); }
        static IndexLinks<Entry> &links(Entry &entry) { return entry.by_item; }
    };
    struct ByNumber {
        static Key key(const Entry &entry) { return {entry.number, 0}; }
        static IndexLinks<Entry> &links(Entry &entry) { return entry.by_number; }
    };

    std::deque<Entry> entries_;
    Entry *spare_ = nullptr;
    KeyIndex<Entry, ByItem> by_item_;
    KeyIndex<Entry, ByNumber> by_number_;
};

} // namespace weft::match
