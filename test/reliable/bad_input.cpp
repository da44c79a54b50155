// SPDX-License-Identifier: BSD-3-Clause
// Datagrams that no peer should send.
#include "reliable/network.hpp"

namespace weft::test {
namespace {

using wire::PacketHeader;
using wire::PacketType;

/// Two connected hosts, and all that they sent to get there.
struct Recorded {
    Recorded()
    {
        network.filter = [this](const Datagram &datagram) {
            seen.push_back(datagram);
            return true;
        };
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

    /// The first data packet, changed.
    void feed_data(auto &&change)
    {
        Datagram datagram = first(PacketType::data);
        auto header = wire::Reader(datagram.bytes).get<PacketHeader>();
        change(header);
        wire::Writer(datagram.bytes.data()).put(header);
        feed(datagram);
    }

    void check_unharmed()
    {
        a.streams[0].send(1);
        network.run_until([&] { return b.streams[0].read == 2; });
        CHECK(!a.streams[0].failure && !b.streams[0].failure && b.streams.size() == 1);
    }

    std::vector<Datagram> seen;
    Network network;
    Host &a = network.add(1);
    Host &b = network.add(2);
};

TEST(each_kind_of_bad_datagram_is_counted_and_dropped)
{
    Recorded test;
    const reliable::Counters::Drops &dropped = test.b.counters().dropped;
    Datagram datagram = test.first(PacketType::data);
    test.feed(datagram);
    CHECK_EQ(dropped.duplicate, 1U);

    datagram.from = Network::address(9);
    test.feed(datagram);
    CHECK_EQ(dropped.foreign, 1U);

    datagram.bytes.resize(reliable::max_datagram + 1);
    test.feed(datagram);
    CHECK_EQ(dropped.oversized, 1U);

    for (const std::size_t length : {sizeof(PacketHeader) - 1, 1UL, 0UL}) {
        datagram.bytes.resize(length);
        test.feed(datagram);
    }
    test.feed_data([](PacketHeader &header) { header.type = PacketType{1}; });
    test.feed_data([](PacketHeader &header) { header.pieces = 200; });
    test.feed_data([](PacketHeader &header) { header.piece = header.pieces = 2; });
    CHECK_EQ(dropped.malformed, 6U);

    test.feed_data([](PacketHeader &header) { header.number += 1 + wire::sequence_window; });
    test.feed_data([](PacketHeader &header) { header.receipt.next += 2; });
    test.feed_data([](PacketHeader &header) { header.connection = {}; });
    // An earlier connection in the same slot, with the number that is due next.
    test.feed_data([](PacketHeader &header) {
        header.connection = wire::ConnectionId{std::uint64_t(header.connection) ^ 1ULL << 63};
        ++header.number;
    });
    CHECK_EQ(dropped.stale, 4U);

    datagram = test.first(PacketType::join);
    datagram.bytes[40] ^= std::byte{4};
    test.feed(datagram);
    test.feed_data([](PacketHeader &header) { header.type = PacketType::reset; });
    CHECK_EQ(dropped.corrupt, 2U);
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
        wire::write_checksum(datagram.bytes);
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
    Recorded test;
    auto [other_near, other_far] = test.network.join(test.network.add(3), test.b);
    test.b.streams[0].send(2000, Stream::full);
    std::mt19937_64 random(seed());
    for (int i = 0; i < 5000; ++i) {
        Datagram datagram = test.first(PacketType::data);
        auto header = wire::Reader(datagram.bytes).get<PacketHeader>();
        header.type = PacketType(static_cast<std::uint8_t>(PacketType::data) + random() % 3);
        header.flags = static_cast<std::uint8_t>(random() & ~PacketHeader::checksummed);
        header.piece = static_cast<std::uint8_t>(random() % 20);
        header.pieces = static_cast<std::uint8_t>(random() % 20);
        // Never the next packet, whose bytes the host would check.
        header.number += static_cast<std::uint32_t>(2 + random() % 3000);
        header.receipt.next += static_cast<std::uint32_t>(random() % 2100);
        header.receipt.bitmap = static_cast<std::uint32_t>(random());
        header.receipt.echo = static_cast<std::uint16_t>(random());
        datagram.bytes.assign(sizeof header + (random() % 2 == 0 ? 512 : random() % 2000),
                              static_cast<std::byte>(random()));
        wire::Writer(datagram.bytes.data()).put(header);
        test.network.inject(datagram);
        test.network.run_for(10us);
    }
    other_near.send(100, Stream::full);
    test.network.run_until([&] { return other_far.read == 101; });
}

} // namespace
} // namespace weft::test
