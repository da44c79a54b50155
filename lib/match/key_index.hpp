// SPDX-License-Identifier: BSD-3-Clause
// An intrusive hash table that finds the oldest item with a key. Unlike rte_hash it has no fixed
// capacity, and holds any number of items under one key at no cost to other keys.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <new>
#include <span>
#include <utility>

namespace weft::match {

struct Key {
    std::uint64_t first;
    std::uint64_t second;

    bool operator==(const Key &) const = default;
};

/// Items with one key form a ring, and the oldest of each ring is in a bucket's chain.
template <typename T>
struct IndexLinks {
    T *next_key;
    T *older;
    T *newer;
};

/// `Access` has `Key key(const T &)` and `IndexLinks<T> &links(T &)`.
template <typename T, typename Access>
class KeyIndex {
public:
    KeyIndex() = default;
    KeyIndex(const KeyIndex &) = delete;
    KeyIndex &operator=(const KeyIndex &) = delete;

    /// May change only while the index is empty.
    [[no_unique_address]] Access access{};

    bool empty() const { return keys_ == 0; }
    T *oldest(const Key &key) { return *slot(key); }

    /// Offers the items with that key, oldest first, until `take` is true. Only then may it have
    /// removed the item.
    bool take_one(const Key &key, auto &&take)
    {
        T *const first = oldest(key);
        for (T *item = first; item;) {
            if (take(*item))
                return true;
            T *newer = access.links(*item).newer;
            item = newer == first ? nullptr : newer;
        }
        return false;
    }

    void insert(T &item)
    {
        IndexLinks<T> &links = access.links(item);
        T **found = slot(access.key(item));
        if (T *first = *found) {
            links.newer = first;
            links.older = std::exchange(access.links(*first).older, &item);
            access.links(*links.older).newer = &item;
            return;
        }
        links = {nullptr, &item, &item};
        *found = &item;
        if (++keys_ * 2 > buckets_.size())
            grow();
    }

    void remove(T &item)
    {
        const IndexLinks<T> &links = access.links(item);
        T **found = slot(access.key(item));
        if (links.newer == &item) {
            *found = links.next_key;
            --keys_;
            return;
        }
        access.links(*links.older).newer = links.newer;
        access.links(*links.newer).older = links.older;
        if (*found == &item) {
            access.links(*links.newer).next_key = links.next_key;
            *found = links.newer;
        }
    }

private:
    T *&bucket(const Key &key)
    {
        // Tags differ in their low bits or in their high ones; folding twice spreads both.
        constexpr std::uint64_t golden = 0x9e3779b97f4a7c15;
        std::uint64_t hash = key.first + key.second * golden;
        hash = (hash ^ hash >> 32) * golden;
        return buckets_[(hash ^ hash >> 32) & (buckets_.size() - 1)];
    }

    /// The pointer to the key's oldest item, or the null that ends its bucket's chain.
    T **slot(const Key &key)
    {
        T **at = &bucket(key);
        while (*at && access.key(**at) != key)
            at = &access.links(**at).next_key;
        return at;
    }

    /// If memory is short the chains get longer, and all else goes on.
    void grow()
    {
        const std::size_t count = buckets_.size() * 4;
        std::unique_ptr<T *[]> larger(new (std::nothrow) T *[count]());
        if (!larger)
            return;
        for (T *chain : std::exchange(buckets_, {larger.get(), count})) {
            while (T *item = chain) {
                T *&head = bucket(access.key(*item));
                chain = std::exchange(access.links(*item).next_key, std::exchange(head, item));
            }
        }
        storage_ = std::move(larger);
    }

    std::size_t keys_ = 0;
    T *first_buckets_[8] = {};
    std::span<T *> buckets_ = first_buckets_;
    std::unique_ptr<T *[]> storage_;
};

} // namespace weft::match
