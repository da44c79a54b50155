// SPDX-License-Identifier: BSD-3-Clause
// One process of a group. Those of --procs or of a job all run the same rounds, and rank 0 reports.
#pragma once

#include "run.hpp"
#include "session.hpp"

#include <weft/collective.hpp>

namespace testpmd {

class Member {
public:
    explicit Member(Session &session) : session_(session), endpoint_(session.endpoint()) {}

    std::string address() const { return weft::to_string(endpoint_.address()); }
    /// For rank 0, which knows the addresses of the others: it tells them.
    weft::Result<> assemble(std::span<const std::string> others);
    weft::Result<> join(std::size_t size);
    /// Instead of those two: the group is the session's two sides.
    weft::Result<> pair_up(Side side);
    /// Or the group is a job's, whose endpoint the session has.
    weft::Result<> adopt(weft::Group group, std::span<const weft::Peer> peers);
    weft::Result<> run(const Options &options);

    // For modes.

    /// Replaces the last buffers, which last until the endpoint is closed.
    weft::Result<std::span<std::byte>> allocate(std::size_t length, const Test &test);
    /// Waits for the one operation that is pending.
    weft::Result<> finish(weft::Posted posted);
    weft::Error failure_of(const weft::Completion &completion) const
    {
        return session_.failure_of(completion);
    }

    weft::Endpoint &endpoint() { return endpoint_; }
    weft::Group &group() { return group_.value(); } // NOLINT(bugprone-unchecked-optional-access)
    weft::Peer peer(std::size_t rank) const { return peers_[rank]; }

private:
    weft::Result<> open_group();
    weft::Result<Run> start(const Test &test, const Options &options);
    weft::Result<RoundResult> play(const RoundFunction &part, std::uint64_t count);

    Session &session_;
    weft::Endpoint &endpoint_;
    std::vector<weft_address> addresses_;
    std::vector<weft::Peer> peers_;
    std::optional<std::size_t> local_members_; ///< On this host. Empty: all.
    std::array<std::uint64_t, 3> tally_{}; ///< Of a round: nanoseconds, an interrupt, and errors.
    std::uint64_t errors_ = 0;
    std::optional<weft::Group> group_;
};

} // namespace testpmd
