// SPDX-License-Identifier: BSD-3-Clause
// One of the processes of --procs. All of them run the same rounds, and rank 0 reports.
#pragma once

#include "memory.hpp"
#include "run.hpp"

#include <weft/collective.hpp>

namespace testpmd {

class Member {
public:
    static weft::Result<Member> open(weft::Runtime &runtime);

    std::string address() const { return weft::to_string(endpoint_.address()); }
    /// For rank 0, which knows the addresses of the others: it tells them.
    weft::Result<> assemble(std::span<const std::string> others);
    weft::Result<> join(std::size_t size);
    weft::Result<> run(const Options &options);

    // For modes.

    /// Replaces the last buffers, which last until the endpoint is closed.
    weft::Result<std::span<std::byte>> allocate(std::size_t length, const Test &test);
    /// Waits for the one operation that is pending.
    weft::Result<> finish(weft::Posted posted);
    weft::Error failure_of(const weft::Completion &completion) const;

    weft::Endpoint &endpoint() { return endpoint_; }
    weft::Group &group() { return group_.value(); } // NOLINT(bugprone-unchecked-optional-access)
    weft::Peer peer(std::size_t rank) const { return peers_[rank]; }

private:
    Member(weft::Runtime &runtime, weft::Endpoint endpoint)
        : runtime_(&runtime), endpoint_(std::move(endpoint))
    {
    }

    weft::Result<> open_group();
    weft::Result<Run> start(const Test &test, const Options &options);
    weft::Result<RoundResult> play(const RoundFunction &drill, std::uint64_t count);

    weft::Runtime *runtime_;
    std::vector<weft_address> addresses_;
    std::vector<weft::Peer> peers_;
    Memory memory_;
    std::array<std::uint64_t, 3> tally_{}; ///< Of a round: nanoseconds, an interrupt, and errors.
    std::uint64_t errors_ = 0;
    weft::Endpoint endpoint_; ///< After them, so that it is closed before its buffers are freed.
    std::optional<weft::Group> group_;
};

} // namespace testpmd
