// SPDX-License-Identifier: BSD-3-Clause
// Posts planned messages when they are due, and checks every completion against the plan.
#pragma once

#include "sim/machine.hpp"
#include "support/payload.hpp"

#include <map>
#include <tuple>

namespace weft::sim {

/// Messages of one lane between two nodes must match that lane's receives in order.
enum class Lane : std::uint8_t { untagged, first_tagged, second_tagged, unused };

struct Plan {
    Node *from;
    Node *to;
    std::size_t length = 0;
    std::size_t room = length;
    Lane lane = Lane::first_tagged;
    std::uint32_t send_flags = 0;
    bool from_anyone = false; ///< The receive names no peer, and its tag alone picks the sender.
    /// Neither is posted before those of the lane's earlier messages. Instant::max() is never.
    Instant send_at = {};
    Instant recv_at = {};
};

struct Message;

struct Operation {
    enum class State : std::uint8_t { planned, accepted, succeeded, failed, dropped };

    Message &message;
    State state = State::planned;
};

struct Message : Plan {
    Message(const Plan &plan, std::uint64_t number, std::uint64_t lane_tag);

    std::uint64_t id;
    std::uint64_t tag;
    Operation send{*this};
    Operation recv{*this};
    /// Each is freed as its operation completes, so that ASan sees a later use.
    std::vector<std::byte> out;
    std::optional<test::Inbox> in;
};

class Traffic {
public:
    void add(Plan plan);
    /// An operation of a node that has closed is dropped.
    void post_due(Instant now);
    void check(const Machine &machine, const Completion &completion);

    /// A close must fail if a send was reported done and then lost, and may only if one could be.
    void check_close(const Node &node, const Result<> &outcome) const;

    std::size_t planned() const { return messages_.size(); }
    /// Whether all is posted and complete. A quiet send counts as complete once it is accepted.
    bool finished() const { return unfinished_ == 0; }
    /// Says what is not finished.
    std::string describe_unfinished() const;

    /// Which operations may end in an error. By default none.
    std::function<bool(const Message &)> may_fail = [](const Message &) { return false; };
    std::function<void(const Message &)> on_arrival = [](const Message &) {};
    std::size_t failures = 0;

private:
    using Schedule = std::multimap<Instant, Operation *>;

    struct LaneState {
        std::uint64_t tag;
        Instant last_send = {};
        Instant last_recv = {};
    };

    bool post(Operation &operation);
    void check_failure(const Operation &operation, const Completion &completion);
    void check_arrival(Message &message, const Completion &completion);

    std::deque<Message> messages_;
    std::map<std::tuple<const Node *, const Node *, Lane>, LaneState> lanes_;
    Schedule schedule_;
    std::size_t unfinished_ = 0;
};

} // namespace weft::sim
