// SPDX-License-Identifier: BSD-3-Clause
// Datagrams that no peer should send.
#include "net/network.hpp"

namespace weft::test {
namespace {

using wire::PacketHeader;
using wire::PacketType;

/// Two connected hosts, and all that they sent to get there.
struct Recorded {
    explicit Recorded(const HostOptions &options = {})
        : a(network.add(1, options)), b(network.add(2, options))
    {
        network.record();
        network.join(a, b);
    }

    Datagram first(PacketType type) const
    {
        return *std::ranges::find(seen, type, &Datagram::type);
    }

    void feed(const Datagram &datagram)
    {
        network.inject(datagram);
        network.run_for(100us);
    }

    /// The first data packet under a new number, changed. It must not be encrypted.
    void feed_data(auto &&change)
    {
        Datagram datagram = first(PacketType::data);
        wire::Reader reader(datagram.bytes);
        auto header = reader.get<PacketHeader>();
        auto control = reader.get<wire::Control>();
        header.number += 100;
        change(header, control);
        wire::Writer(datagram.bytes.data()).put(header, control);
        feed(datagram);
    }

    void check_unharmed()
    {
        a.streams[0].send(1);
        network.run_until([&] { return b.streams[0].read == 2; });
        CHECK(!a.streams[0].failure && !b.streams[0].failure && b.streams.size() == 1);
    }

    Network network;
    std::vector<Datagram> &seen = network.seen;
    Host &a;
    Host &b;
};

TEST(each_kind_of_bad_datagram_is_counted_and_dropped)
{
    using wire::Control;
    Recorded test(unencrypted);
    const net::Counters::Drops &dropped = test.b.counters().dropped;
    Datagram datagram = test.first(PacketType::data);
    test.feed(datagram);
    CHECK_EQ(dropped.duplicate, 1U);

    datagram.from = Network::address(9);
    test.feed(datagram);
    CHECK_EQ(dropped.duplicate, 2U);

    datagram.bytes.resize(net::max_datagram + 1);
    test.feed(datagram);
    CHECK_EQ(dropped.oversized, 1U);

    for (const std::size_t length : {sizeof(PacketHeader) - 1, 1UL, 0UL}) {
        datagram.bytes.resize(length);
        test.feed(datagram);
    }
    test.feed_data([](PacketHeader &header, Control &) { header.type = PacketType{1}; });
    test.feed_data([](PacketHeader &header, Control &) { header.path = wire::max_paths; });
    test.feed_data([](PacketHeader &, Control &control) {
        ++control.value;
        control.pieces = 200;
    });
    test.feed_data([](PacketHeader &, Control &control) {
        ++control.value;
        control.piece = control.pieces = 2;
    });
    CHECK_EQ(dropped.malformed, 7U);

    test.feed_data(
        [](PacketHeader &, Control &control) { control.value += 1 + wire::sequence_window; });
    test.feed_data([](PacketHeader &, Control &control) { control.next += 2; });
    test.feed_data([](PacketHeader &, Control &control) { control.largest += 1000; });
    test.feed_data([](PacketHeader &header, Control &) { header.connection = {}; });
    // An earlier connection in the same slot, with the number that is due next.
    test.feed_data([](PacketHeader &header, Control &control) {
        header.connection = wire::ConnectionId{std::uint64_t(header.connection) ^ 1ULL << 63};
        ++control.value;
    });
    CHECK_EQ(dropped.stale, 5U);

    datagram = test.first(PacketType::join);
    datagram.bytes[40] ^= std::byte{4};
    test.feed(datagram);
    CHECK_EQ(dropped.corrupt, 1U);
    test.check_unharmed();
}

TEST(a_stranger_makes_no_state_and_draws_no_larger_reply)
{
    Recorded test;
    test.a.streams[0].channel.reset();
    test.network.run_for(1ms);
    const std::vector<Datagram> samples = test.seen;
    Host &listener = test.network.add(3);

    std::mt19937_64 random(seed());
    std::size_t replies = 0;
    for (int i = 0; i < 5000; ++i) {
        Datagram datagram = samples[random() % samples.size()];
        datagram.from = Network::address(9);
        datagram.to = listener.address;
        if (random() % 2 == 0)
            datagram.bytes.resize(8 + random() % 100);
        datagram.bytes[random() % datagram.bytes.size()] = static_cast<std::byte>(random());
        if (wire::decode_greeting(datagram.bytes))
            datagram.edit<wire::Greeting>([](auto &) {});
        test.seen.clear();
        test.feed(datagram);
        CHECK(test.seen.size() <= 1);
        CHECK(test.seen.empty() || test.seen[0].bytes.size() <= datagram.bytes.size());
        replies += test.seen.size();
    }
    CHECK(replies > 1000);
    CHECK(listener.streams.empty() && listener.link->arm({}).tick_by == Instant::max());
}

TEST(a_datagram_with_a_false_source_starts_no_loop)
{
    Recorded test;
    const Address one = test.network.add(3).address;
    const Address other = test.network.add(4).address;
    for (Datagram datagram : std::vector(test.seen)) {
        datagram.from = one;
        datagram.to = other;
        test.seen.clear();
        test.feed(datagram);
        test.network.run_for(1ms);
        CHECK(test.seen.size() <= 1);
    }
}

TEST(a_peer_that_lies_in_its_headers_breaks_only_its_own_connection)
{
    Recorded test(unencrypted);
    auto [other_near, other_far] = test.network.join(test.network.add(3), test.b);
    test.b.streams[0].send(2000, Stream::full);
    std::mt19937_64 random(seed());
    for (int i = 0; i < 5000; ++i) {
        Datagram datagram = test.first(PacketType::data);
        wire::Reader reader(datagram.bytes);
        auto header = reader.get<PacketHeader>();
        auto control = reader.get<wire::Control>();
        header.type = PacketType(static_cast<std::uint8_t>(PacketType::data) + random() % 3);
        header.flags = static_cast<std::uint8_t>(
            random() & ~(PacketHeader::checksummed | PacketHeader::encrypted));
        header.number += static_cast<std::uint32_t>(random() % 6000);
        control.piece = static_cast<std::uint8_t>(random() % 20);
        control.pieces = static_cast<std::uint8_t>(random() % 20);
        // Never the next packet, whose bytes the host would check.
        control.value += static_cast<std::uint32_t>(2 + random() % 3000);
        control.next += static_cast<std::uint32_t>(random() % 100);
        control.largest += static_cast<std::uint32_t>(random() % 100);
        control.marks = static_cast<std::uint16_t>(random());
        const std::size_t lengths[] = {wire::piece_size, wire::ack_bits / 8, random() % 2000};
        datagram.bytes.assign(sizeof header + sizeof control + lengths[random() % 3],
                              static_cast<std::byte>(random()));
        wire::Writer(datagram.bytes.data()).put(header, control);
        test.network.inject(datagram);
        test.network.run_for(10us);
    }
    other_near.send(100, Stream::full);
    test.network.run_until([&] { return other_far.read == 101; });
}

TEST(a_flood_of_hellos_takes_no_memory_and_stalls_no_peer)
{
    for (const bool has_the_key : {false, true}) {
        Recorded test;
        Datagram hello = test.first(PacketType::hello);
        if (!has_the_key)
            hello.edit<wire::Greeting>([](auto &greeting) { greeting.mac = {}; });
        test.network.filter = {};
        test.a.streams[0].send(1000, Stream::full);
        Host &newcomer = test.network.add(3);
        const std::uint64_t sent = test.b.counters().sent;
        for (std::uint32_t number = 0; number < 20'000; ++number) {
            hello.from = Network::address(100 + number);
            test.network.inject(hello, static_cast<int>(number) * 15us);
        }
        test.network.run_for(100ms);
        CHECK_EQ(test.b.streams[0].read, 1001U);
        CHECK_EQ(test.b.link->channels(), 1U);
        CHECK(test.b.counters().sent - sent < 3000);
        newcomer.connect(test.b.address).send(1);
        test.network.run_until([&] { return newcomer.streams[0].finished(); },
                               has_the_key ? 1s : Duration(1ms));
    }
}

} // namespace
} // namespace weft::test
