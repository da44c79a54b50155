// SPDX-License-Identifier: BSD-3-Clause
// What the drivers ask of the cards, and how they take the cards' faults.
#include "rdma/rig.hpp"
#include "support/process.hpp"

using namespace weft;
using namespace weft::test;
using namespace std::chrono_literals;

namespace {

constexpr std::size_t counted_rounds = 20'000;

void ping(Pair &pair, std::size_t rounds)
{
    std::array<Completion, 4> done;
    for (std::uint64_t round = 0, in = 0; round < rounds; ++round) {
        CHECK(pair.b.endpoint.recv(std::span(&in, 1)));
        CHECK(pair.a.endpoint.send(pair.to_b, std::span(&round, 1), {.flags = WEFT_QUIET}));
        for (bool came = false; !came; came = !pair.b.endpoint.poll(done).empty()) {
            nic::step();
            pair.a.poll();
        }
        CHECK(in == round);
    }
}

} // namespace

TEST(a_burst_rings_one_doorbell)
{
    constexpr std::size_t count = 12;
    const std::vector<std::byte> out = payload(8000, 1); // Each takes a packet.
    for (const char *driver : all_drivers) {
        plug_in();
        Pair pair(on(driver));
        pair.shake_hands();
        poll_for(5ms);
        std::vector<Inbox> in(count, Inbox(out.size()));
        for (Inbox &one : in)
            pair.b.recv(one.room());

        const NicCounts tally;
        for (std::size_t at = 1; at <= count; ++at) {
            CHECK(pair.a.endpoint.send(pair.to_b, std::span(out),
                                       {.flags = WEFT_QUIET | (at < count ? WEFT_MORE : 0)}));
            nic::step();
            CHECK_EQ(tally(&nic::Counts::doorbells), at < count ? 0U : 1U);
        }
        pair.b.expect_many(count);
        CHECK(std::ranges::all_of(in, [&](const Inbox &one) { return one.has(out.size(), 1); }));
    }
}

TEST(small_sends_go_inline_and_few_are_signalled)
{
    constexpr std::uint64_t count = 60;
    for (const std::string driver : {"verbs", "mlx5"}) {
        for (const bool blueflame : {true, false}) {
            nic::Card card = connectx;
            card.blueflame = blueflame;
            plug_in({card});
            Pair pair(on(driver));
            pair.shake_hands();
            poll_for(5ms);

            const NicCounts tally;
            for (std::uint64_t at = 0; at < count; ++at) {
                CHECK(pair.a.endpoint.send(pair.to_b, std::span(&at, 1), {.flags = WEFT_QUIET}));
                nic::step();
            }
            CHECK(tally(&nic::Counts::sends) == count &&
                  tally(&nic::Counts::inline_sends) == count);
            CHECK(tally(&nic::Counts::send_completions) <= 1 + count / 16);
            CHECK_EQ(tally(&nic::Counts::blueflame_sends), blueflame ? count : 0);

            // Those with no signal are known to have arrived, although their receiver closes first.
            pair.a.paused = true;
            for (std::uint64_t at = 0, in = 0; at < count; ++at) {
                pair.b.recv(std::as_writable_bytes(std::span(&in, 1)));
                CHECK(pair.b.expect().ok() && in == at);
            }
            pair.a.recv({}, {.from = pair.to_b});
            must(pair.b.close());
            pair.a.paused = false;
            pair.a.expect(WEFT_ERR_PEER_GONE);
            must(pair.a.close());
        }
    }
}

TEST(every_length_passes_at_every_place_in_the_rings_and_past_their_counters)
{
    plug_in();
    Pair pair(on("mlx5", ",receives=8"), on("verbs", ",receives=8"));
    pair.shake_hands();
    // 211 is prime, so each length meets each place, and more than 65536 packets go each way.
    for (std::uint64_t round = 0; round < std::uint64_t{211} * 320; ++round) {
        const std::vector<std::byte> out = payload(round % 211, round);
        send_and_check(pair.a, pair.to_b, pair.b, out);
        send_and_check(pair.b, pair.to_a, pair.a, out);
    }
}

ROLE(send_once)
{
    plug_in();
    Node node(1, on("verbs"));
    tell_parent(node.port());
    node.send(must(node.runtime.add_peer(arguments.at(0))), {});
    poll_for(50s);
}

ROLE(ping_between_marks)
{
    plug_in();
    NodeOptions options = on(arguments.at(0));
    options.engine = ",yield=0";
    Pair pair(options);
    pair.shake_hands();
    ping(pair, 1000);
    poll_for(5ms);
    // A tick ends the set-up's busy reads, and a process that was off its core has had none.
    ping(pair, 1000);
    have_system_calls_counted([&] { ping(pair, counted_rounds); });
}

TEST(small_messages_on_a_card_take_no_system_call)
{
    for (const char *driver : all_drivers) {
        // The models allocate, and ASan would map new memory rather than use freed blocks again.
        const Process process(
            "ping_between_marks", {driver},
            {"env", "-u", "WEFT_NIC_FABRIC", "ASAN_OPTIONS=quarantine_size_mb=0"});
        const auto [calls, time] = count_system_calls(process);
        // Each worker looks at its socket and at the card's events once a millisecond.
        const auto ticks = static_cast<std::size_t>(2 * (time / 1ms + 1));
        for (const auto &[number, count] : calls)
            require(count <= std::min(ticks, counted_rounds / 4),
                    show(count) + " calls of number " + show(number));
    }
}

TEST(a_rendezvous_is_read_and_not_copied)
{
    constexpr std::size_t size = 5 << 20;
    for (const char *driver : all_drivers) {
        plug_in();
        Pair pair(on(driver));
        pair.shake_hands();
        const NicCounts tally;
        send_and_check(pair.a, pair.to_b, pair.b, payload(size, 1));
        CHECK(tally(&nic::Counts::read_bytes) == size && tally(&nic::Counts::sent_bytes) < 200);
    }
}

TEST(the_card_reads_and_writes_regions_while_their_owner_does_not_poll)
{
    for (const std::string driver : all_drivers) {
        plug_in();
        Pair pair(on(driver));
        Exposed target(pair.b, Exposed::In::heap, 3 << 20);
        const Remote at{pair.to_b, target.region.key(), 5};
        std::vector<std::byte> first(1 << 20);
        CHECK(pair.a.endpoint.read(at, std::span(first)));
        pair.a.expect();

        for (const std::size_t size : {8UL, 100UL, 5000UL, 2UL << 20}) {
            const NicCounts tally;
            std::vector<std::byte> local = payload(size, size);
            CHECK(pair.a.endpoint.write(at, std::span(local)));
            CHECK(pair.a.expect().ok() && target.has_only(5, size, size));
            // An older libefa cannot write.
            CHECK(tally(&nic::Counts::written_bytes) == size ||
                  (driver == "efa" && tally(&nic::Counts::writes) == 0));

            pair.b.paused = true;
            fill(local, 0);
            CHECK(pair.a.endpoint.read(at, std::span(local)));
            CHECK(pair.a.expect().ok() && holds(local, size) &&
                  tally(&nic::Counts::read_bytes) == size);
            pair.b.paused = false;
        }
    }
}

TEST(a_key_that_the_card_refuses_fails_one_access_and_nothing_else)
{
    constexpr std::size_t size = 8 << 20;
    for (const char *driver : all_drivers) {
        for (const bool under_way : {false, true}) {
            plug_in();
            Pair pair(on(driver));
            Exposed closing(pair.b, Exposed::In::heap, size);
            Exposed lasting(pair.b, Exposed::In::heap, size);
            const Remote gone{pair.to_b, closing.region.key()};
            const Remote there{pair.to_b, lasting.region.key()};
            std::vector<std::byte> one(size), other(size);
            const auto read_both = [&] {
                fill(one, 1);
                fill(other, 1);
                CHECK(pair.a.endpoint.read(gone, std::span(one), {.context = &one}));
                CHECK(pair.a.endpoint.read(there, std::span(other)));
            };
            read_both();
            pair.a.expect_many(2);

            if (under_way) {
                read_both();
                poll_until([&] { return holds(std::span(one).first(8), 0); });
            }
            must(closing.region.close());
            // One that had begun must not go on in the next region with its key.
            const Exposed successor(pair.b, Exposed::In::heap, under_way ? size : 8,
                                    {.key = gone.key});
            if (!under_way)
                read_both();
            pair.settle();
            for (int left = 2; left > 0; --left) {
                const Completion done = pair.a.next();
                const Status refused = under_way ? WEFT_ERR_KEY : WEFT_ERR_RANGE;
                CHECK_EQ(done.status, done.context == &one ? refused : WEFT_OK);
            }
            CHECK(holds(other, 0));

            // The card is used again.
            for (const bool known : {false, true}) {
                pair.b.paused = known;
                CHECK(pair.a.endpoint.read(there, std::span(one)));
                CHECK(pair.a.expect().ok() && holds(one, 0));
            }
        }
    }
}

TEST(a_failed_send_is_not_read_afterwards)
{
    for (const char *driver : all_drivers) {
        plug_in();
        NodeOptions impatient = on(driver);
        impatient.engine = ",peer_timeout=100ms";
        Pair pair(impatient, on(driver));
        // Its registration would outlast the send.
        const Buffer out = must(pair.a.runtime.allocate(1 << 20));
        fill(out.bytes(), 1);
        send_and_check(pair.a, pair.to_b, pair.b, out.bytes());
        pair.a.send(pair.to_b, out.bytes(), {.tag = 1});
        pair.settle();
        pair.b.paused = true;
        pair.a.expect(WEFT_ERR_PEER_GONE);
        fill(out.bytes(), 2);

        Inbox in(1 << 20);
        pair.b.recv(in.room(), {.tag = 1});
        pair.b.poll();
        for (int steps = 0; steps < 100; ++steps)
            nic::step();
        pair.b.paused = false;
        CHECK(pair.b.expect(WEFT_ERR_PEER_GONE).length == 0 && in.is_blank_from(0));
    }
}

TEST(a_card_that_dies_in_a_copy_ends_it_and_udp_takes_over)
{
    for (const char *driver : all_drivers) {
        plug_in();
        Pair pair(with_udp(on(driver)));
        fail_cards_during_copy(pair, 8 << 20);
    }
}

TEST(a_sender_that_stops_polling_holds_up_no_other_peers_copies)
{
    const std::vector<std::byte> out = payload(64 << 10, 1);
    plug_in();
    Pair pair(on("mlx5"));
    Node other(0, on("mlx5"));
    std::vector<Inbox> in(300, Inbox(out.size()));
    for (std::size_t count = 0; count < in.size(); ++count)
        pair.a.send(pair.to_b, out, {.tag = 1, .flags = WEFT_QUIET});
    pair.settle();
    pair.a.paused = true;
    for (Inbox &one : in)
        pair.b.recv(one.room(), {.tag = 1});
    send_and_check(other, other.add(pair.b), pair.b, payload(1 << 20, 2));
    pair.a.paused = false;
    pair.b.expect_many(in.size());
    CHECK(std::ranges::all_of(in, [&](const Inbox &one) { return one.has(out.size(), 1); }));
}

TEST(a_target_that_only_its_card_answers_for_is_not_silent)
{
    plug_in();
    NodeOptions impatient = on("mlx5");
    impatient.engine = ",peer_timeout=200ms";
    Pair pair(impatient, on("mlx5"));
    Exposed target(pair.b, Exposed::In::heap, 1 << 20);
    std::vector<std::byte> in(1 << 20);
    const auto read = [&] {
        CHECK(pair.a.endpoint.read({pair.to_b, target.region.key()}, std::span(in)));
    };
    read();
    pair.a.expect();
    pair.b.paused = true;
    read();
    for (const auto end = Bed::current().now() + 600ms; Bed::current().now() < end; pair.a.expect())
        read();
    CHECK(pair.a.expect().ok() && holds(in, 0));
}

TEST(a_restart_is_reported_before_the_new_run_is_heard)
{
    plug_in();
    Node node(0, on("verbs"));
    NodeOptions options = on("verbs");
    Process first("send_once", {node.text()});
    options.port = first.hear();
    node.recv({});
    node.recv({}, {.from = node.expect().other()});
    first.kill();
    // Its hello and its join each wait for a tick, so repeats of them queue up.
    Node again(1, options);
    again.send(again.add(node), {});
    node.paused = true;
    poll_until([&] {
        poll_for(4ms);
        node.poll();
        return !node.completions.empty();
    });
    node.expect(WEFT_ERR_PEER_GONE);
}

TEST(a_receiver_that_is_not_ready_holds_up_no_one_else_and_gets_all_in_order)
{
    constexpr std::uint64_t count = 300;
    for (const std::string driver : all_drivers) {
        plug_in({connectx, efa}, {.reorder = 0.5, .not_ready = 0.05});
        Pair pair(on(driver, ",receives=8"));
        Node other(1, on(driver));
        pair.shake_hands();
        const NicCounts tally;
        pair.b.paused = true;
        std::deque<std::vector<std::byte>> out;
        for (std::uint64_t at = 0; at < count; ++at)
            pair.a.send(pair.to_b, out.emplace_back(payload(at * 50, at)), {.flags = WEFT_QUIET});
        poll_until([&] { return tally(&nic::Counts::not_ready) > 0; });
        const Peer to_other = pair.a.add(other);
        for (const std::size_t size : size_of_each_protocol)
            send_and_check(pair.a, to_other, other, payload(size, 1));

        if (driver == "efa") {
            // With pauses that double, it tries a window of packets only a few times in this while.
            const NicCounts tries;
            const auto start = Bed::current().now();
            poll_for(100ms);
            const auto pauses = static_cast<std::uint64_t>((Bed::current().now() - start) / 8ms);
            CHECK(tries(&nic::Counts::not_ready) <= (10 + pauses) * 64 * 4);
        }
        pair.b.paused = false;
        for (std::uint64_t at = 0; at < count; ++at) {
            Inbox in(at * 50);
            pair.b.recv(in.room());
            CHECK(pair.b.expect().ok() && in.has(at * 50, at));
        }
        CHECK(driver != "efa" || tally(&nic::Counts::reordered) > 0);
    }
}

TEST(a_peer_that_restarts_with_its_old_queue_number_gets_nothing_from_before)
{
    plug_in();
    Node sender(0, on("efa"));
    NodeOptions options = on("efa");
    std::optional<Node> receiver(std::in_place, 1, options);
    options.port = receiver->port();
    const Peer peer = sender.add(*receiver);
    send_and_check(sender, peer, *receiver, payload(8, 1));

    sender.paused = true;
    receiver.emplace(1, options);
    receiver->recv({});
    sender.send(peer, {}, {.data = 1, .flags = WEFT_ARRIVED});
    poll_for(5ms);
    sender.paused = false;
    sender.expect(WEFT_ERR_PEER_GONE);
    sender.send(peer, {}, {.data = 2});
    CHECK_EQ(receiver->expect().data, 2U);
}

TEST(without_locked_memory_large_transfers_are_copied_and_one_line_says_so)
{
    const std::string said = output_of([] {
        for (const char *driver : all_drivers) {
            plug_in();
            Pair pair(on(driver, ",cache=0"));
            pair.shake_hands();
            // Room for none of the buffers, and then for the sender's alone.
            for (const std::size_t spare : {0UL, 1500UL << 10}) {
                nic::set({.by_hand = true, .locked_limit = nic::counts().locked_bytes + spare});
                const NicCounts tally;
                exchange_in_every_protocol(pair);
                Exposed target(pair.b, Exposed::In::heap, 4 << 20);
                std::vector<std::byte> in(4 << 20);
                CHECK(pair.a.endpoint.read({pair.to_b, target.region.key()}, std::span(in)));
                CHECK(pair.a.expect().ok() && holds(in, 0) && tally(&nic::Counts::reads) == 0);
            }
            nic::set({.by_hand = true});
            const NicCounts tally;
            exchange_in_every_protocol(pair);
            CHECK_EQ(tally(&nic::Counts::read_bytes), 2U << 20);
        }
    });
    CHECK_CONTAINS(said, "large transfers are copied");
    CHECK_EQ(std::ranges::count(said, '\n'), 1);
}
