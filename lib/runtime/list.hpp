// SPDX-License-Identifier: BSD-3-Clause
// An intrusive list: queueing never allocates, and any item can leave in constant time.
#pragma once

#include "runtime/assert.hpp"

namespace weft {

/// Derive from it once for each list that an item can be on at the same time, with distinct tags.
template <typename Tag = void>
struct ListNode {
    enum Unset { unset };

    ListNode(ListNode *before = nullptr, ListNode *after = nullptr) : prev(before), next(after) {}
    /// Leaves the memory untouched, for items that are never asked whether they are listed.
    explicit ListNode(Unset) {}

    ListNode *prev;
    ListNode *next;
};

/// Does not own its items, and cannot move: they point back at it.
template <typename T, typename Tag = void>
class List {
    using Node = ListNode<Tag>;

public:
    /// The current item may be removed while iterating; no other may.
    class Iterator {
    public:
        explicit Iterator(Node *at) : at_(at), next_(at->next) {}
        T &operator*() const { return static_cast<T &>(*at_); }
        Iterator &operator++() { return *this = Iterator(next_); }
        bool operator==(const Iterator &other) const { return at_ == other.at_; }

    private:
        Node *at_;
        Node *next_;
    };

    List() = default;
    List(const List &) = delete;
    List &operator=(const List &) = delete;

    bool empty() const { return ends_.next == &ends_; }
    T *front() const { return item(ends_.next); }
    T *back() const { return item(ends_.prev); }
    T *after(const Node &node) const { return item(node.next); }
    T *before(const Node &node) const { return item(node.prev); }
    Iterator begin() { return Iterator(ends_.next); }
    Iterator end() { return Iterator(&ends_); }

    void push_back(Node &node)
    {
        node.prev = ends_.prev;
        node.next = &ends_;
        ends_.prev->next = &node;
        ends_.prev = &node;
    }

    /// With a null `place`, at the front.
    void insert_after(Node *place, Node &node)
    {
        node.prev = place ? place : &ends_;
        node.next = node.prev->next;
        node.prev->next = node.next->prev = &node;
    }

    T *pop_front()
    {
        T *first = front();
        if (first)
            remove(*first);
        return first;
    }

    /// Whether the item is on any list of this tag.
    static bool is_listed(const Node &node) { return node.next != nullptr; }

    static void remove(Node &node)
    {
        WEFT_ASSERT(is_listed(node) && node.prev->next == &node && node.next->prev == &node);
        node.prev->next = node.next;
        node.next->prev = node.prev;
        node.next = nullptr;
    }

    /// Appends the item unless it is listed already.
    void include(Node &node)
    {
        if (!is_listed(node))
            push_back(node);
    }

    /// Removes the item if it is listed.
    static void exclude(Node &node)
    {
        if (is_listed(node))
            remove(node);
    }

private:
    T *item(Node *node) const { return node == &ends_ ? nullptr : static_cast<T *>(node); }

    Node ends_{&ends_, &ends_};
};

} // namespace weft
