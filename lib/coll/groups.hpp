// SPDX-License-Identifier: BSD-3-Clause
// An endpoint's groups, open or not. A group ends at an operation, by a loss or by closing. From
// then on its messages are dropped, and whoever may wait for this member is sent a notice.
#pragma once

#include "coll/tags.hpp"
#include "core/internal_protocol.hpp"

#include <memory>
#include <optional>
#include <set>
#include <span>
#include <unordered_map>

namespace weft::coll {

class Group;

struct Abort {
    Sequence from;
    Cause cause;
};

inline constexpr Abort lists_differ = {first_sequence, {0, WEFT_ERR_MISMATCH, 0}};

class Groups final : public core::InternalProtocol {
public:
    explicit Groups(core::Endpoint &owner);
    ~Groups() override;

    Result<Group *> open(GroupId id, std::span<const weft_peer> members);

    /// Records it, unless the group has ended earlier. The result lasts as this does.
    const Abort &end(GroupId id, const Abort &ending) noexcept;
    /// Sends the notice when the peer is connected. One that waits for us will connect, and for one
    /// that has exited we must not wait. False if memory is short; it runs again soon.
    bool queue_abort(PeerId peer, GroupId id);
    /// The group's membership check has passed.
    void note_checked(GroupId id) noexcept { records_.find(id)->second.is_checked = true; }

private:
    /// What outlasts a group.
    struct Record {
        std::optional<Abort> ending;
        bool is_checked = false;
    };

    /// For consume_unexpected(): a message that could not be answered for lack of memory is seen
    /// again.
    bool drop_if_answered(bool answered);
    bool consume_unexpected(const Label &label) override;
    void peer_connected(PeerId peer) override;
    void peer_failed(PeerId peer, const Error &error) override;
    void run() noexcept override;
    void describe(const Label &label, StatsRow &row) const override;
    const char *busy_reason() const override;

    std::unordered_map<GroupId, std::unique_ptr<Group>> groups_; ///< Open, or still winding up.
    /// Each has its place from its opening on, so that ending takes no memory.
    std::unordered_map<GroupId, Record> records_;
    /// Endpoints whose hello came after the members had agreed on a list. The group goes on.
    std::set<std::pair<PeerId, GroupId>> non_members_;
    std::set<std::pair<PeerId, GroupId>> owed_;
    bool owes_sweep_ = false;
};

} // namespace weft::coll
