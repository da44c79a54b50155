// SPDX-License-Identifier: BSD-3-Clause
// The congestion window, on a bottleneck.
#include "reliable/network.hpp"

#include <algorithm>

namespace weft::test {
namespace {

constexpr Duration per_datagram = 5us;
constexpr Duration measured = 100ms;

struct Outcome {
    double use;         ///< Of the bottleneck.
    double least_share; ///< 1 is an even one.
    double repeated;    ///< Of all datagrams.
};

Outcome flood(std::uint32_t senders, int queue, double loss)
{
    Network network;
    network.delay = 50us;
    network.bottleneck = {per_datagram, queue};
    network.loss = loss;
    Host &receiver = network.add(1000);
    std::vector<Host *> hosts;
    for (std::uint32_t number = 1; number <= senders; ++number) {
        hosts.push_back(&network.add(number));
        hosts.back()->connect(receiver.address).send(40'000, Stream::full);
    }
    network.run_until([&] { return receiver.streams.size() == senders; }, 1s);
    network.run_for(30ms);
    for (Stream &stream : receiver.streams)
        stream.bytes_read = 0;
    network.run_for(measured);

    double total = 0;
    for (const Stream &stream : receiver.streams)
        total += static_cast<double>(stream.bytes_read);
    double sent = 0;
    double repeated = 0;
    for (const Host *host : hosts) {
        sent += static_cast<double>(host->counters().sent);
        repeated += static_cast<double>(host->counters().retransmitted);
    }
    const auto least = std::ranges::min_element(receiver.streams, {}, &Stream::bytes_read);
    return {total / (1440.0 * (measured / per_datagram)),
            static_cast<double>(least->bytes_read) * senders / total, repeated / sent};
}

TEST(one_sender_fills_a_deep_queue_no_further_than_it_needs)
{
    const Outcome outcome = flood(1, 800, 0);
    CHECK(outcome.use > 0.95);
    CHECK_EQ(outcome.repeated, 0.0);
}

TEST(one_sender_does_not_overrun_a_shallow_queue_for_long)
{
    const Outcome outcome = flood(1, 16, 0);
    CHECK(outcome.use > 0.8);
    CHECK(outcome.repeated < 0.06);
}

TEST(random_loss_is_not_taken_for_congestion)
{
    CHECK(flood(1, 800, 0.01).use > 0.9);
    CHECK(flood(1, 800, 0.05).use > 0.8);
    CHECK(flood(1, 800, 0.10).use > 0.3);
}

TEST(a_long_path_is_filled_and_nothing_is_sent_twice_once_it_is_known)
{
    Network network;
    network.step = 100us;
    network.delay = 25ms;
    network.bottleneck = {100us, 500};
    Host &sender = network.add(1);
    auto [near, far] = network.join(sender, network.add(2));
    near.send(30'000, Stream::full);
    network.run_for(1s);
    const std::uint32_t read = far.read;
    const std::uint64_t repeated = sender.counters().retransmitted;
    network.run_for(1s);
    CHECK(far.read - read > 9000);
    CHECK_EQ(sender.counters().retransmitted, repeated);
}

TEST(many_senders_share_one_receiver)
{
    for (const int queue : {32, 128, 1000}) {
        const Outcome outcome = flood(64, queue, 0);
        CHECK(outcome.use > 0.8);
        CHECK(outcome.least_share > (queue < 64 ? 0.03 : 0.1));
    }
}

} // namespace
} // namespace weft::test
