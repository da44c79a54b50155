// SPDX-License-Identifier: BSD-3-Clause
// Links with several cards.
#include "rdma/rig.hpp"
#include "runtime/host.hpp"

#include <cstdlib>

using namespace weft;
using namespace weft::test;

namespace {

constexpr std::size_t long_size = (6 << 20) + 12'345;
constexpr std::size_t striped_size = 600'000; // A little above the shortest that is striped.

NodeOptions on_three_cards(const std::string &driver, const std::string &keys = "")
{
    plug_in({connectx,
             {.kind = nic::Kind::mlx5, .name = "mlx5_1"},
             {.kind = nic::Kind::mlx5, .name = "mlx5_2", .windows = false}});
    return on(driver, ",device=mlx5_0+mlx5_1+mlx5_2" + keys);
}

void move_in_every_way(Pair &pair, std::uint64_t id, std::size_t size = long_size)
{
    std::vector<std::byte> local = payload(size, id);
    send_and_check(pair.a, pair.to_b, pair.b, local);
    Exposed target(pair.b, Exposed::In::heap, size + 7);
    const Remote at{pair.to_b, target.region.key(), 7};
    CHECK(pair.a.endpoint.write(at, std::span(local)));
    CHECK(pair.a.expect().ok() && target.has_only(7, size, id));
    fill(local, 0);
    CHECK(pair.a.endpoint.read(at, std::span(local)));
    CHECK(pair.a.expect().ok() && holds(local, id));
}

} // namespace

TEST(a_large_transfer_is_striped_over_the_cards_that_both_sides_name)
{
    for (const std::string driver : {"verbs", "mlx5"}) {
        for (const auto &[others, shared] :
             {std::pair("mlx5_0+mlx5_1+mlx5_2", 3U), {"mlx5_1+mlx5_0", 2U}, {"mlx5_2", 1U}}) {
            Pair pair(on_three_cards(driver), on(driver, std::string(",device=") + others));
            pair.shake_hands();
            const NicCounts tally;
            move_in_every_way(pair, 1);
            CHECK(tally(&nic::Counts::read_bytes) == 2 * long_size &&
                  tally(&nic::Counts::written_bytes) == long_size);
            // Each side has two for copies on each card that it has used.
            CHECK_EQ(tally(&nic::Counts::live_queue_pairs), 4 * shared);
            CHECK_EQ(nic::counts().exposed_bytes, 0U);

            const std::vector<std::byte> out = payload(long_size, 2);
            Inbox in(long_size / 2);
            pair.b.recv(in.room());
            pair.a.send(pair.to_b, out);
            pair.a.expect();
            pair.b.expect(WEFT_ERR_TRUNCATED);
            CHECK(std::ranges::equal(in.room(), std::span(out).first(long_size / 2)));
        }
    }
}

TEST(when_a_further_card_is_cut_off_the_others_carry_its_share)
{
    for (const bool in_use : {false, true}) {
        Pair pair(on_three_cards("mlx5"));
        if (in_use)
            move_in_every_way(pair, 1);
        nic::set({.cut_card = nic::id_of("mlx5_1"), .by_hand = true});
        move_in_every_way(pair, 2);
        const NicCounts tally;
        move_in_every_way(pair, 3);
        CHECK(tally(&nic::Counts::timeouts) == 0 &&
              tally(&nic::Counts::read_bytes) == 2 * long_size);
    }
}

TEST(a_read_goes_in_packets_if_only_its_first_stripe_can_be_registered)
{
    Pair pair(on_three_cards("mlx5", ",cache=0"));
    Exposed source(pair.b, Exposed::In::heap, striped_size);
    const auto bytes_read_by_cards = [&] {
        const NicCounts tally;
        std::vector<std::byte> in(striped_size);
        CHECK(pair.a.endpoint.read({pair.to_b, source.region.key()}, std::span(in)));
        CHECK(pair.a.expect().ok() && holds(in, 0));
        return tally(&nic::Counts::read_bytes);
    };
    CHECK_EQ(bytes_read_by_cards(), striped_size);
    nic::set({.by_hand = true, .locked_limit = nic::counts().locked_bytes + striped_size / 2});
    output_of([&] { CHECK_EQ(bytes_read_by_cards(), 0U); });
    nic::set({.by_hand = true});
    CHECK_EQ(bytes_read_by_cards(), striped_size);
}

TEST(a_parked_connection_has_no_queue_pair_on_any_card_and_reads_again_afterwards)
{
    Pair pair(on_three_cards("mlx5", ",active_peers=1"));
    Node other(1, on("mlx5"));
    move_in_every_way(pair, 1, striped_size);
    CHECK_EQ(link_value(pair.a, "queue_pairs"), 7U);
    send_and_check(pair.a, pair.a.add(other), other, payload(8, 1));
    poll_until([&] { return link_value(pair.a, "queue_pairs") == 1; });
    const NicCounts tally;
    move_in_every_way(pair, 2, striped_size);
    CHECK_EQ(tally(&nic::Counts::read_bytes), 2 * striped_size);
}

TEST(cards_that_die_in_a_striped_copy_end_it_and_udp_takes_over)
{
    Pair pair(with_udp(on_three_cards("mlx5")));
    fail_cards_during_copy(pair, long_size);
}

TEST(rails_on_real_devices_each_carry_a_share)
{
    const char *first = std::getenv("WEFT_TEST_DEVICE");
    const char *second = std::getenv("WEFT_TEST_SECOND_DEVICE");
    if (!first || !second)
        skip("it needs two devices; buildtools/check-rdma makes them");
    const auto packets_sent = [](const std::string &device) {
        return read_number_file("/sys/class/infiniband/" + device +
                                "/ports/1/hw_counters/sent_pkts")
            .value_or(0);
    };
    const std::array before = {packets_sent(first), packets_sent(second)};
    Pair pair(on(Bed::current().name(), std::string(",device=") + first + "+" + second));
    move_in_every_way(pair, 1);
    // Three transfers, half on each, in packets of 4 KiB at most. Some may still be uncounted.
    constexpr std::uint64_t least = long_size / 4096;
    poll_until([&] {
        return packets_sent(first) - before[0] > least && packets_sent(second) - before[1] > least;
    });
}
