// SPDX-License-Identifier: BSD-3-Clause
// The paths of one connection, and the choice among them for its data.
#pragma once

#include "net/path/path.hpp"

#include <memory>
#include <ranges>
#include <vector>

namespace weft::net {

class PathSet {
public:
    struct Choice {
        Path *path = nullptr; ///< Null: waiting for a path that is busy is better than any other.
        std::size_t packets = 0;
    };

    /// Makes path 0.
    PathSet(const FourTuple &tuple, SendQueue &queue) : queue_(queue), current_(&add(0, tuple)) {}

    auto all() const
    {
        return paths_ | std::views::transform([](const auto &path) -> Path & { return *path; });
    }
    std::size_t size() const { return paths_.size(); }
    bool has_several() const { return paths_.size() > 1; }
    /// Whether more than the current one may carry data.
    bool has_choice() const { return has_choice_; }
    /// That of the handshake.
    Path &first() const { return *paths_.front(); }
    /// The one that a small message takes. It is up, once the connection is.
    Path &current() const { return *current_; }
    /// Null if there is none.
    Path *find(std::uint8_t id) const
    {
        if (current_->id == id) [[likely]]
            return current_;
        return find_if([id](const Path &path) { return path.id == id; });
    }
    Path *find_if(auto &&suits) const
    {
        for (Path &path : all())
            if (suits(path))
                return &path;
        return nullptr;
    }
    /// A path lasts as the connection does, because its packet numbers must never start again.
    Path &add(std::uint8_t id, const FourTuple &tuple)
    {
        return *paths_.emplace_back(std::make_unique<Path>(id, tuple, queue_));
    }

    /// Call it after a path has come up, or is no longer up.
    void on_state_changed();
    /// A reply that takes the path of its request carries the ack too.
    void follow(Path &path)
    {
        if (current_ != &path && carries_data(path) && current_->recovery.in_flight() == 0)
            [[unlikely]]
            current_ = &path;
    }
    /// Which path is to take how many of the `waiting` packets, so that the last of them arrives
    /// as early as it can. The first is `length` bytes long.
    Choice choose(std::size_t waiting, bool more_follows, std::size_t length, Instant now);
    /// Call it after a receipt.
    void rest_if_outclassed(Path &path, Instant now) const;
    /// How long packets should be.
    std::size_t datagram_size() const { return has_choice_ ? common_size() : current_->mtu.size(); }
    std::uint32_t in_flight() const;

private:
    bool carries_data(const Path &path) const
    {
        return path.is_up() && path.is_stream == uses_streams_;
    }
    std::size_t widest() const;
    std::size_t common_size() const;

    std::vector<std::unique_ptr<Path>> paths_;
    SendQueue &queue_;
    Path *current_;
    bool has_choice_ = false;
    bool uses_streams_ = false; ///< No other path is up.
};

} // namespace weft::net
