// SPDX-License-Identifier: BSD-3-Clause
#include "coll/count_balance.hpp"

#include "coll/tags.hpp"
#include "runtime/text.hpp"

namespace weft::coll {
namespace {

/// It is odd, so that no single difference vanishes.
std::uint64_t weight_of(std::uint64_t word) { return digest_of({&word, 1}) | 1; }

} // namespace

CountBalance CountBalance::of(const Call &call, RankAndSize place)
{
    CountBalance balance;
    const auto add = [&](Rank sender, Rank receiver, std::uint64_t count) {
        balance.plain += count;
        balance.by_sender += count * weight_of(sender);
        balance.by_receiver += count * weight_of(receiver);
        balance.by_pair += count * weight_of(std::uint64_t{sender} << 32 | receiver);
    };
    const Rank first = call.concerns_only_root() ? call.root : 0;
    const Rank end = call.concerns_only_root() ? call.root + 1 : place.size;
    for (Rank other = first; other < end; ++other) {
        add(place.rank, other, call.count_to(other));
        add(other, place.rank, -call.count_from(other));
    }
    return balance;
}

std::string CountBalance::describe(Rank size) const
{
    const char *rule = "each member must expect the count that the other sends it";
    if (plain == 0)
        return fmt::format("the members' counts differ; {}", rule);
    // If all differences involve one rank, the weighted sum is a multiple of that rank's weight.
    const auto who = [&](std::uint64_t weighted) {
        for (Rank rank = 0; rank < size; ++rank)
            if (weighted == plain * weight_of(rank))
                return fmt::format("rank {}", rank);
        return std::string("several ranks");
    };
    const bool is_surplus = static_cast<std::int64_t>(plain) > 0;
    return fmt::format("the members' counts differ: {} would send {} {} elements than {} would "
                       "receive; {}",
                       who(by_sender), is_surplus ? plain : -plain, is_surplus ? "more" : "fewer",
                       who(by_receiver), rule);
}

} // namespace weft::coll
