// SPDX-License-Identifier: BSD-3-Clause
// Groups whose members give different lists, or give one list in different words.
#include "conformance/node.hpp"
#include "support/trial.hpp"
#include "wire/address.hpp"

#include <algorithm>
#include <map>

using namespace weft;
using namespace weft::test;

namespace {

/// Numbers of endpoints, by rank.
using Ranks = std::vector<std::size_t>;

/// Endpoints that alternate between the workers of two nodes. Each has one group at a time.
class Endpoints {
public:
    explicit Endpoints(std::size_t count) : nodes_({.shares_worker = true})
    {
        for (std::size_t at = 0; at < count; ++at)
            endpoints_.push_back(
                must(node(at).runtime.open_endpoint({.worker = &node(at).worker.value()})));
    }

    Node &node(std::size_t of) { return of % 2 == 0 ? nodes_.a : nodes_.b; }
    weft_address address(std::size_t of) const { return endpoints_[of].address(); }

    std::vector<Peer> peers(std::size_t of, const Ranks &list)
    {
        std::vector<Peer> found;
        for (const std::size_t member : list)
            found.push_back(must(node(of).runtime.add_peer(address(member))));
        return found;
    }

    void open(std::size_t of, const std::vector<Peer> &members)
    {
        groups_.insert_or_assign(of, must(Group::open(endpoints_[of], members, id_)));
    }

    void close(std::size_t of) { groups_.erase(of); }

    void post(std::size_t of, const Trial::Shape &shape = {WEFT_ALLGATHER, 1})
    {
        const Group &group = groups_.at(of);
        CHECK(trials_.emplace_back(shape, group.rank(), group.size()).post(group));
    }

    void join(std::size_t of, const Ranks &list, const Trial::Shape &shape = {WEFT_ALLGATHER, 1})
    {
        open(of, peers(of, list));
        post(of, shape);
    }

    void expect_result(std::size_t of) { Trial::check(node(of).runtime, next(of)); }

    void expect_mismatch(std::size_t of)
    {
        const Completion done = next(of);
        CHECK_CONTAINS(node(of).runtime.explain(done), "the members' lists differ");
        CHECK_EQ(done.status, WEFT_ERR_MISMATCH);
    }

    /// The first endpoints each give their list, and all must fail.
    void expect_mismatches(const std::vector<Ranks> &lists, const Trial::Shape &shape)
    {
        ++id_;
        for (std::size_t of = 0; of < lists.size(); ++of)
            join(of, lists[of], shape);
        for (std::size_t of = 0; of < lists.size(); ++of)
            expect_mismatch(of);
    }

    /// No message may be left waiting afterwards.
    void close_groups()
    {
        groups_.clear();
        nodes_.a.expect_idle();
        nodes_.b.expect_idle();
    }

private:
    Completion next(std::size_t of)
    {
        Completion done;
        poll_until([&] { return !endpoints_[of].poll({&done, 1}).empty(); });
        return done;
    }

    std::deque<Trial> trials_;
    Pair nodes_;
    std::deque<Endpoint> endpoints_;
    std::map<std::size_t, Group> groups_;
    std::uint64_t id_ = 0;
};

} // namespace

TEST(two_members_that_each_list_themselves_first_fail_every_collective)
{
    Endpoints all(2);
    for (const weft_collective_kind kind : all_collectives)
        for (const std::size_t count : {1U, 20'000U})
            all.expect_mismatches({{0, 1}, {1, 0}}, {kind, count});
    // The group does not go on.
    all.post(0);
    all.expect_mismatch(0);
    all.close_groups();
}

TEST(every_other_order_of_the_list_at_any_member_is_a_mismatch)
{
    for (const Ranks &usual : {Ranks{0, 1, 2}, Ranks{0, 1, 2, 3}}) {
        Endpoints all(usual.size());
        for (Ranks odd = usual; std::ranges::next_permutation(odd).found;) {
            for (const std::size_t of : usual) {
                std::vector<Ranks> lists(usual.size(), usual);
                lists[of] = odd;
                all.expect_mismatches(lists, {WEFT_BROADCAST, 1});
            }
        }
    }
}

TEST(lists_of_other_sizes_or_members_are_a_mismatch)
{
    Endpoints all(7);
    const Ranks usual = {0, 1, 2, 3, 4, 5};
    // Endpoint 0 exchanges with ranks 1, 2 and 4 alone. Endpoint 6 never opens a group.
    for (const Ranks &odd :
         {Ranks{0, 1}, Ranks{0, 1, 2, 3, 4}, Ranks{0, 1, 2, 3, 4, 5, 6}, Ranks{0, 6, 2, 3, 4, 5},
          Ranks{0, 1, 2, 6, 4, 5}, Ranks{0, 1, 2, 5, 4, 3}}) {
        std::vector<Ranks> lists(usual.size(), usual);
        lists[0] = odd;
        all.expect_mismatches(lists, {WEFT_ALLREDUCE, 1});
    }
}

TEST(a_late_member_hears_of_a_mismatch_after_the_others_have_closed)
{
    Endpoints all(3);
    all.expect_mismatches({{0, 1, 2}, {1, 0, 2}}, {WEFT_BARRIER});
    all.close(0);
    all.close(1);
    all.join(2, {0, 1, 2});
    all.expect_mismatch(2);
}

TEST(an_endpoint_that_the_agreed_list_lacks_fails_alone)
{
    Endpoints all(4);
    const auto exchange = [&] {
        all.post(0);
        all.post(1);
        all.expect_result(0);
        all.expect_result(1);
    };
    for (const std::size_t of : {0U, 1U})
        all.open(of, all.peers(of, {0, 1}));
    exchange();
    all.join(2, {0, 1, 2});
    all.expect_mismatch(2);
    exchange();
    all.close_groups();
    all.join(3, {0, 3});
    all.expect_mismatch(3);
    all.close_groups();
}

TEST(members_may_list_a_local_endpoint_under_different_ips)
{
    if (!Bed::current().is_local())
        skip("an endpoint has one IP here");
    Endpoints all(4);
    for (std::size_t of = 0; of < 4; ++of) {
        std::vector<Peer> members;
        for (std::size_t rank = 0; rank < 4; ++rank) {
            const std::string text = to_string(all.address(rank));
            members.push_back(must(all.node(of).runtime.add_peer("127.0.0." + show(1 + of + rank) +
                                                                 text.substr(text.rfind(':')))));
        }
        all.open(of, members);
        all.post(of);
    }
    for (std::size_t of = 0; of < 4; ++of)
        all.expect_result(of);
}

TEST(a_member_may_list_an_endpoint_under_a_name_that_no_other_knows)
{
    if (Bed::current().name() != "udp")
        skip("it needs a link that goes by the IP alone");
    Endpoints all(4);
    // Without its host, the address passes for another IP of a remote host.
    Address alias = must(wire::decode(all.address(3)));
    alias.host = {};
    std::vector<Peer> members = all.peers(0, {0, 1, 2});
    members.push_back(must(all.node(0).runtime.add_peer(wire::encode(alias))));
    all.open(0, members);
    all.post(0);
    for (const std::size_t of : {1U, 2U, 3U})
        all.join(of, {0, 1, 2, 3});
    for (std::size_t of = 0; of < 4; ++of)
        all.expect_result(of);
}
