// SPDX-License-Identifier: BSD-3-Clause
// What someone without the job key can read, change and repeat.
#include "net/network.hpp"

namespace weft::test {
namespace {

using wire::PacketHeader;
using wire::PacketType;

/// Whether any holds a run of ascending bytes, which is what records are filled with.
bool shows_payload(const std::vector<Datagram> &capture)
{
    const auto run = std::to_array<std::uint8_t>({40, 41, 42, 43, 44, 45, 46, 47});
    return std::ranges::any_of(capture, [&](const Datagram &datagram) {
        return memmem(datagram.bytes.data(), datagram.bytes.size(), run.data(), run.size()) !=
               nullptr;
    });
}

TEST(a_capture_shows_payloads_only_if_both_sides_ask_for_that)
{
    for (const bool connector_encrypts : {true, false}) {
        for (const bool listener_encrypts : {true, false}) {
            Network network;
            network.record();
            auto [near, far] =
                network.join(network.add(1, {.link = {.encrypts = connector_encrypts}}),
                             network.add(2, {.link = {.encrypts = listener_encrypts}}));
            near.send(20, Stream::full);
            far.send(20, 100);
            network.run_until([&] { return near.read == 21 && far.read == 21; });
            const bool encrypts = connector_encrypts || listener_encrypts;
            CHECK_EQ(shows_payload(network.seen), !encrypts);
            CHECK_EQ(near.reported("encrypted") == 1, encrypts);
        }
    }
}

TEST(the_key_is_proved_without_encryption_too)
{
    Network network;
    HostOptions other = unencrypted;
    other.settings.job_key = JobKey("another");
    const Stream &stream = network.add(1, other).connect(network.add(2, unencrypted).address);
    CHECK_CONTAINS(network.await_failure(stream, WEFT_ERR_REJECTED), "job key differs");
}

TEST(a_changed_copy_of_any_packet_is_counted_and_harms_nothing)
{
    Network network;
    Host &a = network.add(1);
    Host &b = network.add(2);
    std::mt19937_64 random(seed());
    std::set<PacketType> types;
    // Each copy arrives before the original.
    network.filter = [&](const Datagram &original) {
        if (!types.insert(original.type()).second && random() % 8 != 0)
            return true;
        for (std::size_t at = 0; at < std::min<std::size_t>(original.bytes.size(), 120); ++at) {
            Datagram copy = original;
            copy.bytes[at] ^= std::byte{1} << random() % 8;
            if (wire::decode_greeting(copy.bytes) && at / 4 != 1)
                copy.edit<wire::Greeting>([](auto &) {});
            network.inject(copy);
        }
        return true;
    };
    auto [near, far] = network.join(a, b);
    near.send(200, Stream::full);
    far.send(200);
    network.run_until([&] { return near.finished() && far.finished(); });
    network.run_for(1s);
    CHECK(!near.failure && !far.failure && far.read == 201 && near.read == 201);
    CHECK(a.streams.size() == 1 && b.streams.size() == 1);
    CHECK(a.counters().dropped.unauthentic > 100 && b.counters().dropped.unauthentic > 100);

    near.channel->set_close_code(7);
    near.channel->shut_down();
    CHECK_CONTAINS(network.await_failure(far, WEFT_ERR_PEER_GONE), "closed its endpoint");
    CHECK_EQ(far.channel->peer_close_code(), 7U);
    for (const PacketType type :
         {PacketType::hello, PacketType::challenge, PacketType::join, PacketType::welcome,
          PacketType::data, PacketType::ack, PacketType::close})
        CHECK(types.contains(type));
}

TEST(forged_closes_resets_and_unencrypted_packets_are_refused)
{
    Network network;
    Host &b = network.add(2);
    network.record();
    auto [near, far] = network.join(network.add(1), b);
    const auto last_from = [&](const Address &from) {
        return *std::ranges::find(network.seen.rbegin(), network.seen.rend(), from,
                                  &Datagram::from);
    };
    const auto peers_id =
        wire::load_once<PacketHeader>(last_from(b.address).bytes.data()).connection;
    const Datagram sample = last_from(Network::address(1));
    const auto forge = [&](auto &&change) {
        Datagram copy = sample;
        network.inject(copy.edit<PacketHeader>([&](PacketHeader &header) {
            header.number += 10;
            change(header);
        }));
    };
    forge([](PacketHeader &header) { header.type = PacketType::close; });
    forge([](PacketHeader &header) { header.flags = 0; });
    forge([](PacketHeader &header) { ++header.epoch; });
    forge([&](PacketHeader &header) {
        header = {.type = PacketType::reset, .connection = peers_id};
    });
    near.send(100);
    network.run_until([&] { return far.read == 101; });
    CHECK_EQ(b.counters().dropped.unauthentic, 4U);
}

TEST(a_replayed_packet_is_counted_however_old_it_is)
{
    Network network;
    Host &b = network.add(2);
    auto [near, far] = network.join(network.add(1), b);
    network.record();
    near.send(3000, Stream::full);
    network.run_until([&] { return near.finished(); });
    network.filter = {};
    std::erase_if(network.seen, [&](const Datagram &each) { return each.to != b.address; });
    const std::uint64_t before = b.counters().dropped.duplicate;
    for (const Datagram &datagram : network.seen)
        network.inject(datagram);
    network.run_for(10ms);
    CHECK_EQ(b.counters().dropped.duplicate - before, network.seen.size());
    CHECK_EQ(far.read, 3001U);
}

TEST(keys_are_updated_in_mid_stream_through_loss_and_reordering)
{
    for (std::uint64_t variant = 0; variant < 6; ++variant) {
        Network network(variant);
        const HostOptions options = {.link = {.key_lifetime = 16}};
        auto [near, far] = network.join(network.add(1, options), network.add(2, options));
        network.loss = network.repeats = 0.03 * static_cast<double>(variant);
        network.jitter = variant % 2 == 0 ? 0us : 200us;
        near.echoes = true;
        for (int round = 0; round < 100; ++round) {
            far.send(20, Stream::full);
            network.run_until([&] { return far.finished() && near.finished(); });
        }
        CHECK(near.read == 2001 && far.read == 2001);
        CHECK(far.reported("key_updates") > 50 && near.reported("key_updates") > 5);
    }
}

struct Mailbox final : link::DatagramSink {
    void on_packet(const Address &, Bytes packet) override
    {
        packets.emplace_back(packet.begin(), packet.end());
    }

    std::vector<std::vector<std::byte>> packets;
};

TEST(a_datagram_is_secret_and_neither_a_changed_nor_a_repeated_one_is_delivered)
{
    Mailbox mailbox;
    Network network;
    Host &a = network.add(1, {.link = {.encrypts = false, .key_lifetime = 16}});
    Host &b = network.add(2, unencrypted);
    b.link->datagrams()->deliver_to({}, &mailbox);
    const link::DatagramRoute route = must(a.link->datagrams()->route(b.address));
    std::vector<std::byte> payload(100);
    for (std::size_t at = 0; at < payload.size(); ++at)
        payload[at] = static_cast<std::byte>(at);

    network.filter = [&](const Datagram &original) {
        Datagram copy = original;
        copy.bytes[network.seen.size() * 3] ^= std::byte{1};
        network.inject(copy);
        network.inject(original, 1ms);
        network.seen.push_back(original);
        return original.from == a.address;
    };
    for (int count = 0; count < 40; ++count)
        CHECK(a.link->datagrams()->send({}, route, payload));
    network.filter = {};
    network.run_for(2ms);
    CHECK(!shows_payload(network.seen));
    CHECK(mailbox.packets == std::vector(40, payload));
    CHECK_EQ(b.counters().dropped.duplicate, 40U);
}

struct DatagramHost {
    DatagramHost(Network &network, std::uint32_t number) : host(network.add(number))
    {
        host.link->datagrams()->deliver_to({}, &mailbox);
    }

    void send(const Address &to) const
    {
        link::DatagramPort &port = *host.link->datagrams();
        CHECK(port.send({}, must(port.route(to)), std::as_bytes(std::span("datagram"))));
    }
    std::size_t received() const { return mailbox.packets.size(); }

    Host &host;
    Mailbox mailbox;
};

TEST(a_recorded_datagram_reaches_no_other_worker_and_no_later_run)
{
    Network network;
    const DatagramHost a(network, 1);
    const DatagramHost b(network, 2);
    const DatagramHost c(network, 3);
    network.record();
    // The second shows the ticket that the reply has brought.
    a.send(b.host.address);
    network.run_for(1ms);
    b.send(a.host.address);
    network.run_for(1ms);
    a.send(b.host.address);
    network.run_for(5ms);
    CHECK(a.received() == 1 && b.received() == 2);

    const std::vector<Datagram> recorded = {network.seen.at(0), network.seen.at(2)};
    network.kill(b.host);
    const DatagramHost restarted(network, 2);
    for (const DatagramHost *victim : {&c, &restarted}) {
        for (Datagram copy : recorded) {
            copy.to = victim->host.address;
            network.inject(copy);
        }
        network.run_for(2ms);
        CHECK_EQ(victim->received(), 0U);
        CHECK_EQ(victim->host.counters().dropped.stale, 2U);
    }
    // The copies have told the sender the new ticket.
    a.send(restarted.host.address);
    network.run_for(1ms);
    CHECK(restarted.received() == 1 && a.received() == 1);
}

TEST(datagrams_are_answered_through_a_nat)
{
    Network network;
    const DatagramHost client(network, 1);
    const DatagramHost server(network, 2);
    network.nat[client.host.address] = Network::address(9);
    client.send(server.host.address);
    network.run_for(1ms);
    server.send(Network::address(9));
    network.run_for(1ms);
    CHECK(server.received() == 1 && client.received() == 1);
}

TEST(a_forwarded_port_or_a_wrong_clock_costs_only_the_first_datagram)
{
    for (const Duration skew : {Duration(0s), Duration(-1h), Duration(1h)}) {
        Network network;
        const DatagramHost client(network, 1);
        const DatagramHost server(network, 2);
        const Address outside = skew == 0s ? Network::address(9) : server.host.address;
        network.nat[server.host.address] = outside;
        for (int count = 0; count < 3; ++count) {
            network.epoch_offset += skew;
            client.send(outside);
            network.epoch_offset -= skew;
            network.run_for(1ms);
        }
        CHECK(server.received() == 2 && client.received() == 0);
    }
}

} // namespace
} // namespace weft::test
