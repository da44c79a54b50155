// SPDX-License-Identifier: BSD-3-Clause
// A connection outlasts an outage of the fabric, a peer that does not poll, and a lack of memory.
#include "api/entry.hpp"
#include "rdma/rig.hpp"

#include <malloc.h>
#include <sys/resource.h>

using namespace weft;
using namespace weft::test;
using namespace std::chrono_literals;

namespace {

NodeOptions with_timeouts(const std::string &driver,
                          const std::string &engine = ",peer_timeout=600s,connect_timeout=600s")
{
    NodeOptions options = on(driver, ",receives=8");
    options.engine = engine;
    return options;
}

void cut() { nic::set({.cut = true, .by_hand = true}); }
void mend() { nic::set({.by_hand = true}); }

/// Polls until the cards have run out of retries so many times.
void await_timeouts(std::uint64_t count)
{
    const NicCounts tally;
    poll_until([&] { return tally(&nic::Counts::timeouts) >= count; });
}

/// That of a node with one peer.
Duration silent_for(const Node &node)
{
    for (const proto::Route &route : core::unwrap(node.endpoint.handle()).routes)
        if (route.connection)
            return route.connection->channel->silent_for();
    return {};
}

/// Messages that go round the given sizes. Any receive takes any of them, so one that is lost,
/// doubled or out of order shows.
class Stream {
public:
    Stream(Node &from, Peer to, Node &receiver, std::size_t count, std::vector<std::size_t> sizes)
    {
        for (std::size_t at = 0; at < count; ++at) {
            out_.push_back(payload(sizes[at % sizes.size()], at + 1));
            receiver.recv(in_.emplace_back(out_.back().size()).room());
            from.send(to, out_.back(), {.flags = WEFT_QUIET});
        }
    }

    bool has_arrived() const
    {
        for (std::size_t at = 0; at < in_.size(); ++at)
            if (!in_[at].has(out_[at].size(), at + 1))
                return false;
        return true;
    }

private:
    std::deque<std::vector<std::byte>> out_;
    std::deque<Inbox> in_;
};

/// Inline, in one packet, in several, and read by the card.
const std::vector<std::size_t> mixed_sizes = {8, 100, 5000, 8, 30'000, 150, 300'000};

/// Each side streams to the other while `meanwhile` runs.
void stream_both_ways(Pair &pair, std::size_t count, const std::function<void()> &meanwhile)
{
    const Stream there(pair.a, pair.to_b, pair.b, count, mixed_sizes);
    const Stream back(pair.b, pair.to_a, pair.a, count, mixed_sizes);
    meanwhile();
    pair.a.expect_many(count);
    pair.b.expect_many(count);
    pair.shake_hands();
    CHECK(there.has_arrived() && back.has_arrived());
}

} // namespace

TEST(messages_outlast_outages_and_the_card_is_used_afterwards)
{
    for (const char *driver : all_drivers) {
        plug_in();
        {
            Pair pair(with_timeouts(driver));
            pair.shake_hands();
            // The outage begins with the first packet, and then further into the streams.
            for (const int polls : {0, 3, 12}) {
                stream_both_ways(pair, 40, [left = polls]() mutable {
                    poll_until([&] { return left-- == 0; });
                    cut();
                    await_timeouts(6);
                    mend();
                });
            }
            const NicCounts tally;
            exchange_in_every_protocol(pair);
            CHECK_EQ(tally(&nic::Counts::read_bytes), 2U << 20);
        }
        CHECK(nic::counts().live_queue_pairs == 0 && nic::counts().locked_bytes == 0);
    }
}

TEST(packets_whose_acknowledgements_are_lost_arrive_once)
{
    for (const char *driver : all_drivers) {
        plug_in({connectx, efa}, {.reorder = 0.3, .not_ready = 0.05, .lost_ack = 0.05});
        Pair pair(with_timeouts(driver));
        const NicCounts tally;
        while (tally(&nic::Counts::timeouts) < 30)
            stream_both_ways(pair, 70, [] {});
    }
}

TEST(copies_that_an_outage_interrupts_are_completed)
{
    constexpr std::size_t size = 4 << 20;
    for (const char *driver : all_drivers) {
        plug_in();
        Pair pair(with_timeouts(driver));
        Exposed source(pair.b, Exposed::In::heap, size);
        Exposed target(pair.b, Exposed::In::heap, size);
        const std::vector<std::byte> out = payload(size, 1);
        std::vector<std::byte> in(size);
        const auto interrupt_at = [&](const std::byte &byte, std::byte awaited) {
            poll_until([&] { return byte == awaited; });
            cut();
            await_timeouts(2);
            mend();
        };

        CHECK(pair.a.endpoint.read({pair.to_b, source.region.key()}, std::span(in)));
        interrupt_at(in[0], source.bytes[0]);
        CHECK(pair.a.expect().ok() && holds(in, 0));

        CHECK(pair.a.endpoint.write({pair.to_b, target.region.key()}, std::span(out)));
        interrupt_at(target.bytes[0], out[0]);
        CHECK(pair.a.expect().ok() && target.has_only(0, size, 1));

        pair.b.recv(in);
        pair.a.send(pair.to_b, out);
        interrupt_at(in[0], out[0]);
        CHECK(pair.a.expect().ok() && pair.b.expect().ok() && in == out);
    }
}

TEST(a_write_with_no_answer_is_not_repeated_in_the_next_region_with_its_key)
{
    for (const char *driver : {"verbs", "mlx5"}) {
        plug_in();
        Pair pair(with_timeouts(driver));
        Exposed first(pair.b, Exposed::In::heap, 1 << 20);
        const Remote at{pair.to_b, first.region.key()};
        std::vector<std::byte> bytes(1 << 20);
        CHECK(pair.a.endpoint.read(at, std::span(bytes)));
        pair.a.expect();

        pair.b.paused = true;
        nic::set({.lost_ack = 1, .by_hand = true});
        fill(bytes, 1);
        CHECK(pair.a.endpoint.write(at, std::span(bytes).first(100)));
        poll_until([&] { return first.has_only(0, 100, 1); });
        mend();
        must(first.region.close());
        const Exposed second(pair.b, Exposed::In::heap, 1 << 20, {.key = at.key});
        pair.b.paused = false;
        pair.a.expect(WEFT_ERR_KEY);
        CHECK(second.is_unchanged());
    }
}

TEST(a_peer_that_does_not_poll_during_an_outage_gets_all_afterwards)
{
    for (const char *driver : all_drivers) {
        plug_in();
        Pair pair(with_timeouts(driver));
        Node other(1, with_timeouts(driver));
        pair.shake_hands();
        pair.b.paused = true;
        const NicCounts tally;
        // Its card acknowledges the first packets, and then has no buffer.
        const Stream stream(pair.a, pair.to_b, pair.b, 40, mixed_sizes);
        poll_until([&] { return tally(&nic::Counts::not_ready) > 0; });
        cut();
        await_timeouts(1);
        mend();
        send_and_check(pair.a, pair.a.add(other), other, payload(1 << 20, 1));
        pair.b.paused = false;
        pair.b.expect_many(40);
        CHECK(stream.has_arrived());
    }
}

TEST(an_outage_counts_as_silence_until_there_is_a_route_again)
{
    for (const char *driver : all_drivers) {
        plug_in();
        Pair pair(with_timeouts(driver));
        pair.shake_hands();
        nic::set({.no_route = true, .cut = true, .by_hand = true});
        stream_both_ways(pair, 10, [&] {
            poll_until([&] { return silent_for(pair.a) >= 150ms; });
            mend();
        });
        poll_until([&] { return silent_for(pair.a) == 0ms; });
    }
}

TEST(with_nothing_to_fall_back_to_the_trial_packet_is_repeated_until_connect_timeout)
{
    for (const char *driver : all_drivers) {
        plug_in({connectx, efa}, {.cut = true});
        Pair patient(with_timeouts(driver));
        stream_both_ways(patient, 10, [] {
            await_timeouts(6);
            mend();
        });

        cut();
        Pair pair(with_timeouts(driver, ",connect_timeout=100ms"), with_timeouts(driver));
        output_of([&] {
            pair.a.send(pair.to_b, {});
            CHECK_CONTAINS(pair.a.runtime.explain(pair.a.expect(WEFT_ERR_UNREACHABLE)),
                           "one fabric");
        });
    }
}

TEST(a_fabric_that_stays_cut_ends_the_connection_by_peer_timeout_and_a_new_one_works)
{
    const std::vector<std::byte> out = payload(8 << 20, 1);
    for (const char *driver : all_drivers) {
        plug_in();
        {
            Pair pair(with_timeouts(driver, ",peer_timeout=100ms"));
            Node other(1, with_timeouts(driver));
            const Peer to_other = pair.a.add(other);
            send_and_check(pair.a, to_other, other, payload(8, 1));
            pair.shake_hands();
            pair.a.recv({}, {.from = to_other, .tag = 9});

            for (const bool in_a_copy : {false, true}) {
                Inbox in(out.size());
                pair.b.recv(in.room(), {.from = pair.to_a});
                pair.a.send(pair.to_b, out);
                poll_until([&] { return !in_a_copy || in.room()[0] == out[0]; });
                nic::set({.no_route = in_a_copy, .cut = true, .by_hand = true});
                for (Node *node : {&pair.a, &pair.b})
                    CHECK_CONTAINS(node->runtime.explain(node->expect(WEFT_ERR_PEER_GONE)),
                                   "check the fabric");
                mend();
                poll_for(5ms);
                exchange_in_every_protocol(pair);
            }
            other.send(other.add(pair.a), {}, {.tag = 9});
            pair.a.expect();
        }
        CHECK(nic::counts().live_queue_pairs == 0 && nic::counts().locked_bytes == 0);
    }
}

TEST(a_peer_that_closes_during_an_outage_is_known_to_have)
{
    for (const char *driver : all_drivers) {
        plug_in();
        Pair pair(with_timeouts(driver));
        pair.shake_hands();
        cut();
        pair.a.send(pair.to_b, {}, {.flags = WEFT_ARRIVED});
        await_timeouts(1);
        (void)pair.b.close();
        CHECK_CONTAINS(pair.a.runtime.explain(pair.a.expect(WEFT_ERR_PEER_GONE)), "closed");
    }
}

TEST(efa_restores_order_while_the_host_refuses_more_memory)
{
    if (is_sanitized())
        skip("a sanitizer needs more memory at any time");
    constexpr std::size_t count = 30;
    plug_in();
    Pair pair(with_timeouts("efa"));
    pair.shake_hands();
    nic::set({.seed = 1, .reorder = 0.5, .by_hand = true});
    const Stream stream(pair.a, pair.to_b, pair.b, count, {2000});

    // The models allocate too, so the heap keeps some room.
    mallopt(M_TRIM_THRESHOLD, 64 << 20);
    std::vector<std::vector<std::byte>>(64, payload(64 << 10, 0)).clear();
    rlimit before{};
    CHECK(getrlimit(RLIMIT_DATA, &before) == 0);
    const rlimit none{1, before.rlim_max};
    CHECK(setrlimit(RLIMIT_DATA, &none) == 0);
    pair.b.expect_many(count);
    CHECK(setrlimit(RLIMIT_DATA, &before) == 0);
    CHECK(stream.has_arrived());
}
