// SPDX-License-Identifier: BSD-3-Clause
// Congestion control, on a bottleneck. Each figure is a share of the bottleneck's rate.
#include "network.hpp"
#include "support/test.hpp"

#include <cstdio>

namespace weft::test {
namespace {

struct Link {
    int megabits;
    Duration round_trip;
    int queue = 0; ///< 0: one bandwidth-delay product, and 100 at least.

    Duration per_datagram() const { return Duration(12us) * 1000 / megabits; }
    int bdp() const { return static_cast<int>(round_trip / per_datagram()); }
};

// The hosts do not encrypt: that is quicker, and congestion control is the same.
constexpr double full_payload =
    Fabric::full_datagram - sizeof(wire::PacketHeader) - sizeof(wire::Control);

/// Senders that always have data, and one receiver.
class Flows {
public:
    explicit Flows(const Link &link) : link_(link)
    {
        network.port_queue = 135; // What a socket buffer of 208 KiB holds.
        network.delay = link.round_trip / 2;
        network.bottleneck = {link.per_datagram(),
                              link.queue != 0 ? link.queue : std::max(link.bdp(), 100)};
        network.step = std::clamp<Duration>(link.per_datagram() * 4 / 5, 10us,
                                            100us); // A longer one would look like a queue.
        receiver = &network.add(1000, unencrypted);
    }

    void add()
    {
        senders_.push_back(
            &network.add(static_cast<std::uint32_t>(senders_.size() + 1), unencrypted));
        senders_.back()->connect(receiver->address).send(1, Stream::full);
        senders_.back()->streams.back().never_drains = true;
    }

    struct Outcome {
        double use = 0;
        double least = 1;
        double most = 0;
        double loss = 0; ///< Of the packets that were sent.
    };

    Outcome measure(Duration time)
    {
        const auto sum = [this](std::uint64_t net::Counters::*counter) {
            double total = 0;
            for (const Host *host : senders_)
                total += static_cast<double>(host->counters().*counter);
            return total;
        };
        const double sent = sum(&net::Counters::sent);
        const double repeated = sum(&net::Counters::retransmitted);
        for (Stream &stream : receiver->streams)
            stream.bytes_read = 0;
        network.run_for(time);
        CHECK_EQ(receiver->streams.size(), senders_.size());
        Outcome outcome{.loss = (sum(&net::Counters::retransmitted) - repeated) /
                                (sum(&net::Counters::sent) - sent)};
        for (const Stream &stream : receiver->streams) {
            const double share = static_cast<double>(stream.bytes_read) / full_payload /
                                 static_cast<double>(time / link_.per_datagram());
            outcome = {outcome.use + share, std::min(outcome.least, share),
                       std::max(outcome.most, share), outcome.loss};
        }
        std::printf(
            "\n    %d Mb/s, %.1f ms, queue %d: use %.3f, shares %.4f to %.4f, loss %.2f%% ",
            link_.megabits, std::chrono::duration<double, std::milli>(link_.round_trip).count(),
            network.bottleneck.queue, outcome.use, outcome.least, outcome.most, outcome.loss * 100);
        return outcome;
    }

    /// For one more sender, after it has had time to start.
    Outcome add_and_measure(Duration time)
    {
        add();
        network.run_for(std::max<Duration>(200ms, 20 * link_.round_trip));
        return measure(time);
    }

    Network network;
    Host *receiver;

private:
    Link link_;
    std::vector<Host *> senders_;
};

// Where a case asks for less than the others of its test, doc/performance.md lists it as a
// weakness.

TEST(a_lone_flow_fills_short_and_long_paths)
{
    for (const Link &link : {Link{1000, 100us, 1000},
                             {1000, 2ms},
                             {300, 24ms},
                             {100, 70ms},
                             {200, 100ms, 1000},
                             {10, 10ms}})
        CHECK(Flows(link).add_and_measure(1s).use > 0.95);
}

TEST(a_lone_flow_leaves_a_deep_queue_nearly_empty)
{
    Flows flows({100, 1ms, 1000});
    CHECK(flows.add_and_measure(5s).loss == 0);
    CHECK(flows.network.host(1).streams[0].reported("in_flight") < 60);
}

TEST(a_receiver_that_pauses_does_not_slow_a_long_path)
{
    Flows flows({500, 40ms});
    flows.add_and_measure(100ms);
    for (int pause = 0; pause < 3; ++pause) {
        flows.receiver->polling = false;
        flows.network.run_for(10ms);
        flows.receiver->polling = true;
        flows.network.run_for(200ms);
    }
    CHECK(flows.network.host(1).counters().retransmitted > 500);
    // Long enough that one draining of the queue does not decide it.
    CHECK(flows.measure(1500ms).use > 0.95);
}

TEST(a_shallow_queue_loses_under_one_percent)
{
    for (const Link &link :
         {Link{1000, 100us, 20}, {100, 1ms, 20}, {100, 24ms, 20}, {500, 10ms, 20}}) {
        const Flows::Outcome outcome = Flows(link).add_and_measure(2s);
        CHECK(outcome.loss < 0.01 && outcome.use > 0.7);
    }
}

TEST(a_policer_loses_little)
{
    for (const Link &link : {Link{100, 100us}, {100, 2ms}, {100, 24ms}, {20, 1ms}}) {
        for (const int bucket : {5, 100}) {
            Flows flows(link);
            flows.network.policer = {std::exchange(flows.network.bottleneck, {}).per_full_datagram,
                                     bucket};
            flows.add();
            flows.network.run_for(2s);
            const Flows::Outcome outcome = flows.measure(4s);
            CHECK(outcome.loss < 0.01 && outcome.use > 0.8);
        }
    }
}

TEST(ecn_marks_take_the_place_of_losses)
{
    for (const Link &link : {Link{1000, 100us, 40}, {100, 24ms, 100}}) {
        Flows flows(link);
        flows.network.bottleneck.marks_above = 20;
        flows.add();
        const Flows::Outcome outcome = flows.add_and_measure(2s);
        CHECK(outcome.loss < 0.001 && outcome.use > 0.85);
    }
}

constexpr Link shared_links[] = {{100, 1ms, 1000}, {100, 1ms, 20},  {100, 24ms, 800},
                                 {100, 24ms, 20},  {50, 70ms, 300}, {50, 70ms, 30}};

TEST(beside_cubic_each_gets_a_share_whichever_came_first)
{
    for (const Link &link : shared_links) {
        for (const bool is_first : {true, false}) {
            Flows flows(link);
            if (is_first)
                flows.add_and_measure(1s);
            const CrossTraffic &cubic = flows.network.add_cross_traffic(flows.receiver->address.ip);
            if (!is_first) {
                flows.network.run_for(2s);
                flows.add();
            }
            flows.network.run_for(4s);
            const std::uint64_t before = cubic.delivered;
            const double own = flows.measure(12s).use;
            const double others = static_cast<double>(cubic.delivered - before) /
                                  static_cast<double>(12s / link.per_datagram());
            std::printf("cubic %.3f ", others);
            CHECK(own > 0.25 &&
                  others > (link.round_trip == 1ms && link.queue == 20 ? 0.15 : 0.25));
        }
    }
}

TEST(beside_another_of_its_kind_each_gets_a_quarter)
{
    for (const Link &link : shared_links) {
        Flows flows(link);
        flows.add_and_measure(1s);
        flows.add();
        flows.network.run_for(4s);
        CHECK(flows.measure(8s).least > 0.25);
    }
}

TEST(the_rate_is_back_within_a_second_when_the_round_trip_grows_by_half)
{
    for (const Link &link :
         {Link{100, 4ms}, {100, 24ms}, {100, 70ms}, {100, 40ms, 100}, {100, 40ms, 20}}) {
        for (const bool loses_all_in_flight : {false, true}) {
            Flows flows(link);
            const double before = flows.add_and_measure(2s).use;
            flows.network.loss = loses_all_in_flight ? 1 : 0;
            flows.network.run_for(link.round_trip);
            flows.network.loss = 0;
            flows.network.delay = link.round_trip * 3 / 4;
            flows.network.run_for(1s);
            CHECK(flows.measure(1s).use > (link.queue == 0 ? 0.9 : 0.8) * before);
        }
    }
}

TEST(random_loss_on_a_short_path_is_not_taken_for_congestion)
{
    for (const auto &[loss, least] : {std::pair{0.01, 0.9}, {0.05, 0.9}, {0.10, 0.7}}) {
        Flows flows({2400, 100us, 800});
        flows.network.loss = loss;
        CHECK(flows.add_and_measure(200ms).use > least);
    }
}

TEST(neither_random_loss_with_jitter_nor_a_mark_on_every_packet_stops_a_flow)
{
    Flows lossy({100, 1ms});
    lossy.network.loss = 0.1;
    lossy.network.jitter = 1ms;
    CHECK(lossy.add_and_measure(2s).use > 0.05);

    Flows marked({100, 1ms, 40});
    marked.network.bottleneck.marks_above = 5;
    marked.network.add_cross_traffic(marked.receiver->address.ip);
    CHECK(marked.add_and_measure(2s).use > 0.03);
}

TEST(two_hundred_and_fifty_six_senders_fill_one_shallow_port_and_none_starves)
{
    for (const int queue : {20, 64}) {
        Flows flows({1000, 100us, queue});
        flows.network.step = 20us;
        for (int sender = 1; sender < 256; ++sender)
            flows.add();
        flows.add();
        flows.network.run_for(500ms);
        const Flows::Outcome outcome = flows.measure(1s);
        CHECK(outcome.use > 0.9 && outcome.least * 256 > 0.2 && outcome.most * 256 < 3);
    }
}

} // namespace
} // namespace weft::test
