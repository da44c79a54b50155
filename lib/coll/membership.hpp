// SPDX-License-Identifier: BSD-3-Clause
// The check, before a group's first operation, that all members list the same endpoints in the same
// order. doc/architecture.md explains it.
//
// It waits only for its partners in recursive doubling, and sends each a hello first. A partner
// that accepts the hello has this member as a partner too, and any other answers with a notice. So
// different lists cannot make members wait for each other.
#pragma once

#include "coll/run.hpp"

#include <array>

namespace weft::coll {

/// Two digests of an address. Where it does not tell the host, or its IP does not, they are equal.
struct Names {
    std::uint64_t by_host;
    std::uint64_t by_ip;
};

Names names_of(const Address &address);

class MembershipCheck final : private core::CompletionHandler {
public:
    /// `addresses` are those of the members, by rank.
    MembershipCheck(Group &group, std::span<const Address> addresses);

    /// At the first post. Later calls do nothing.
    void start();
    /// Goes as far as it can. It fails by ending the group.
    void advance() noexcept;

    bool has_passed() const { return stage_ == Stage::passed; }
    bool is_busy() const { return run_.is_running() || pending_probes_ != 0; }
    bool owns(const Run &run) const { return &run == &run_; }
    bool has_greeted(Rank rank) const;
    /// Whether the member of that rank agrees on the group's size, its own rank and ours.
    bool accepts_hello(Rank sender, std::uint64_t data) const;
    void on_probe(std::uint64_t data);

private:
    enum class Stage : std::uint8_t {
        not_started,
        greeting,
        comparing_digests, ///< If all members name the endpoints alike, it passes here.
        gathering_names,
        probing,
        counting_sent,
        counting_received,
        passed,
    };

    /// The names that one rank is known by: its own two, and a partner's for it.
    enum Column : std::uint8_t { own_by_host, own_by_ip, partners_by_ip, columns };

    /// False if it has to wait.
    bool take_stage();
    bool send_hellos();
    void gather_names();
    bool send_probes();
    /// Starts adding up all members' words, in place.
    void sum(std::span<std::uint64_t> words, Stage stage);
    /// Whether all members gave the value that this one did.
    bool all_equal(std::uint64_t sum, std::uint64_t own) const;
    void give_up();
    void finished(const weft_completion &result) noexcept override;

    Group &group_;
    const RankAndSize place_;
    const std::vector<Rank> partners_;
    std::vector<Names> listed_; ///< By rank.
    Names list_digests_{};
    std::vector<std::uint64_t> table_; ///< `columns` words for each rank.
    std::array<std::uint64_t, 2> sums_{};
    Run run_;
    Stage stage_ = Stage::not_started;
    std::size_t greeted_ = 0;
    std::size_t notified_ = 0;
    Rank next_probed_ = 0;
    std::size_t pending_probes_ = 0;
    std::uint64_t probes_sent_ = 0; ///< By this member; and once they are counted, by all.
    std::uint64_t probes_received_ = 0;
};

} // namespace weft::coll
