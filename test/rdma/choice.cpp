// SPDX-License-Identifier: BSD-3-Clause
// Which card a link takes, what it says if it can have none, and falling back to UDP.
#include "rdma/rig.hpp"
#include "runtime/mapping.hpp"

#include <list>
#include <map>

using namespace weft;
using namespace weft::test;
using namespace std::chrono_literals;

namespace {

Error refusal(const std::vector<std::string> &devices)
{
    Result<Runtime> runtime = Runtime::attach(devices);
    if (!runtime)
        return runtime.error();
    const Result<Endpoint> endpoint = runtime->open_endpoint({.listen = "127.0.0.1:0"});
    CHECK(!endpoint && endpoint.error().message.find('\n') == std::string::npos);
    return endpoint.error();
}

void expect_refusal(const std::string &device, std::string_view cause, std::string_view remedy)
{
    const std::string message = refusal({device}).message;
    CHECK_CONTAINS(message, cause);
    CHECK_CONTAINS(message, remedy);
}

void expect_fallback(Pair &pair, std::string_view why)
{
    exchange_in_every_protocol(pair);
    const Path path = must(pair.a.endpoint.path(pair.to_b));
    CHECK_EQ(std::string(path.driver), "udp");
    CHECK_EQ(std::string(must(pair.b.endpoint.path(pair.to_a)).driver), "udp");
    CHECK_CONTAINS(path.why, why);
    const Sent sent = sent_by(pair.a.endpoint);
    CHECK(sent.granted == 1 && sent.read == 0);
    const Report workers = must(Report::of(pair.a.endpoint, WEFT_TOPIC_WORKERS));
    const Report peers = must(Report::of(pair.a.endpoint, WEFT_TOPIC_PEERS));
    for (const char *count : {"sent", "link_stalls", "credit_stalls", "try_again"})
        CHECK_EQ(workers[0].value(count), peers[0].value(count));
}

} // namespace

TEST(a_card_that_cannot_be_had_is_refused_with_the_cause_and_the_remedy)
{
    for (const std::string driver : all_drivers) {
        const std::string device = "weft_" + driver + "0";
        nic::Card card = driver == "efa" ? efa : connectx;
        const auto plug_in_changed = [card](bool nic::Card::*field) {
            nic::Card changed = card;
            changed.*field = false;
            plug_in({changed});
        };
        plug_in({});
        expect_refusal(device, "no RDMA device", "load the card's kernel driver");
        plug_in_changed(&nic::Card::port_up);
        expect_refusal(device, "is down", "bring its link up");
        plug_in_changed(&nic::Card::has_gid);
        expect_refusal(device, "no usable GID", "an IP address");
        plug_in_changed(&nic::Card::opens);
        expect_refusal(device, "Permission denied", "/dev/infiniband");
        plug_in({card}, {.locked_limit = 1 << 20});
        expect_refusal(device, "too little memory can be locked", "limit");
        plug_in({driver == "efa" ? connectx : efa});
        expect_refusal(device, " device; weft_efa0 is for EFA", "weft_verbs0");

        plug_in({card});
        expect_refusal(device + ",device=other", "no RDMA device 'other'", card.name);
        expect_refusal(device + ",port=2", "has no port 2", "from 1 to 1");
        expect_refusal(device + ",gid=200", "has no GID 200", "leave out gid=");
        expect_refusal(device + ",sl=16", "sl cannot be '16'", "from 0 to 15");
        CHECK(nic::counts().locked_bytes == 0 && nic::counts().live_registrations == 0);
    }
    CHECK_CONTAINS(refusal({"weft_verbs0", "weft_mlx50"}).message, "leave one out");
}

TEST(the_fastest_card_that_works_is_taken)
{
    // Only the right one is on the peer's fabric.
    const auto card = [](const char *name, unsigned gbits) {
        return nic::Card{.kind = nic::Kind::mlx5, .name = name, .gbits = gbits};
    };
    std::vector cards = {efa, card("mlx5_0", 25), card("mlx5_1", 100), card("mlx5_2", 200),
                         card("mlx5_3", 40)};
    cards[2].infiniband = true;
    cards[3].port_up = false;
    plug_in(cards);
    Pair pair(on("mlx5"), on("verbs", ",device=mlx5_1"));
    exchange_in_every_protocol(pair);
}

TEST(workers_spread_over_the_nearest_of_equal_cards)
{
    // Other tests' workers count too, so the names are this process's own.
    const std::string stem = "mlx5_" + show(getpid()) + "_";
    const int here = Placement::here(false).node;
    const auto card = [&](const char *name, int node, unsigned gbits = 100) {
        return nic::Card{
            .kind = nic::Kind::mlx5, .name = stem + name, .gbits = gbits, .numa_node = node};
    };
    plug_in({card("far", here + 1), card("a", here), card("slow", here, 25), card("b", here)});
    const auto card_of = [](Node &node) {
        return of_card_link(node, [](const Row &row) { return std::string(row.text("card")); });
    };
    std::list<Node> nodes;
    std::map<std::string, int> users;
    while (nodes.size() < 6)
        ++users[card_of(nodes.emplace_back(0, on("mlx5")))];
    CHECK(users == (std::map<std::string, int>{{stem + "a", 3}, {stem + "b", 3}}));

    const std::string freed = card_of(*std::next(nodes.begin()));
    nodes.erase(std::next(nodes.begin()));
    Node &late = nodes.emplace_back(0, on("mlx5"));
    CHECK_EQ(card_of(late), freed);
    send_and_check(late, late.add(nodes.front()), nodes.front(), payload(1 << 20, 1));
}

TEST(direct_queues_that_fail_their_self_test_give_way_to_libibverbs)
{
    for (const bool is_faulty : {false, true}) {
        plug_in({connectx}, {.garbles_direct = is_faulty});
        const std::string said = output_of([&] {
            Runtime runtime = must(Runtime::attach({}));
            Endpoint endpoint = must(runtime.open_endpoint({.listen = "0.0.0.0:0"}));
            std::string drivers;
            for (const Row &row : must(Report::of(endpoint, WEFT_TOPIC_LINKS)))
                if (row.find("card"))
                    drivers += row.text("driver");
            CHECK_EQ(drivers, is_faulty ? "verbs" : "mlx5");
        });
        CHECK_EQ(said.find("failed a self-test: wrong bytes arrived") != std::string::npos,
                 is_faulty);
    }
}

TEST(the_keys_for_packets_and_queues_take_effect)
{
    const auto locked_for_a_peer = [](const std::string &keys, bool is_cut_up) {
        plug_in();
        Pair pair(on("mlx5", keys), on("mlx5"));
        const std::uint64_t before = nic::counts().locked_bytes;
        pair.shake_hands();
        const std::uint64_t locked = nic::counts().locked_bytes - before;
        poll_for(5ms);
        const NicCounts tally;
        send_and_check(pair.b, pair.to_a, pair.a, payload(8000, 1));
        CHECK_EQ(tally(&nic::Counts::sends) >= 8, is_cut_up);
        exchange_in_every_protocol(pair);
        return locked;
    };
    CHECK(locked_for_a_peer(",packet=1K,depth=4,ack_timeout=20ms,relaxed_ordering=1", true) <
          locked_for_a_peer("", false));

    expect_refusal("weft_mlx50,pkey_index=3", "no partition key at index 3", "pkey_index=");
    expect_refusal("weft_mlx50,device=mlx5_0+mlx5_0", "device cannot be", "different names");
    expect_refusal("weft_efa0,device=efa_0+efa_1", "device cannot be", "one card's name");
    expect_refusal("weft_efa0,depth=8", "depth", "receives");
}

TEST(a_peer_with_no_card_is_served_over_udp_whoever_calls)
{
    for (const char *driver : all_drivers) {
        for (const std::string_view caller : {"card", "udp", "both"}) {
            plug_in();
            Pair pair(with_udp(on(driver)), on("udp"));
            if (caller != "udp")
                pair.a.send(pair.to_b, {}, {.tag = 1, .flags = WEFT_QUIET});
            if (caller != "card")
                pair.b.send(pair.to_a, {}, {.tag = 1, .flags = WEFT_QUIET});
            poll_for(5ms);
            expect_fallback(pair, "the peer has no RDMA link");

            Node third(1, on(driver));
            const Peer to_third = pair.a.add(third);
            send_and_check(pair.a, to_third, third, payload(1 << 20, 1));
            CHECK_EQ(std::string(must(pair.a.endpoint.path(to_third)).driver), driver);

            pair.a.recv({}, {.from = pair.to_b, .tag = 2});
            must(pair.b.close());
            pair.a.expect(WEFT_ERR_PEER_GONE);
        }
    }
}

TEST(cards_that_do_not_reach_each_other_fall_back_before_a_message_is_lost)
{
    plug_in();
    {
        Pair pair(with_udp(on("mlx5")), with_udp(on("efa")));
        expect_fallback(pair, "this side is on RoCE and the other on EFA");
    }
    for (const char *driver : all_drivers) {
        plug_in({connectx, efa}, {.cut = true});
        Pair pair(with_udp(on(driver)));
        expect_fallback(pair, "check that they are on one fabric");
    }
}

TEST(with_no_room_for_a_queue_pair_both_sides_fall_back_and_say_so)
{
    plug_in();
    Pair pair(with_udp(on("mlx5")));
    nic::set({.by_hand = true, .locked_limit = nic::counts().locked_bytes});
    expect_fallback(pair, "too little memory can be locked");
}

TEST(a_link_that_was_named_alone_does_not_fall_back)
{
    plug_in();
    {
        Pair pair(on("verbs"), on("udp"));
        output_of([&] {
            pair.a.send(pair.to_b, {});
            CHECK_CONTAINS(pair.a.runtime.explain(pair.a.expect(WEFT_ERR_REJECTED)),
                           "weft_udp0 here");
            pair.b.send(pair.to_a, {});
            CHECK_CONTAINS(pair.b.runtime.explain(pair.b.expect(WEFT_ERR_REJECTED)),
                           "weft_udp0 there");
        });
    }
    // Nor does its peer by itself, to send what no one reads.
    Pair pair(on("verbs"), with_udp(on("efa")));
    pair.a.send(pair.to_b, {});
    pair.b.send(pair.to_a, {});
    CHECK_CONTAINS(pair.a.runtime.explain(pair.a.expect(WEFT_ERR_UNREACHABLE)), "one fabric");
    pair.b.expect(WEFT_ERR_PEER_GONE);
}
