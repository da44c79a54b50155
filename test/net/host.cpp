// SPDX-License-Identifier: BSD-3-Clause
#include "net/host.hpp"

#include "support/test.hpp"
#include "wire/bytes.hpp"

#include <rte_eal.h>

#include <algorithm>

namespace weft::test {
namespace {

Bytes filler(std::uint32_t record, std::size_t length)
{
    static const auto pattern = [] {
        std::array<std::byte, net::max_datagram + 256> bytes;
        for (std::size_t at = 0; at < bytes.size(); ++at)
            bytes[at] = static_cast<std::byte>(at + at / 256);
        return bytes;
    }();
    return Bytes(pattern).subspan(record % 256, length);
}

Stream &stream_of(const link::Channel &channel) { return *static_cast<Stream *>(channel.user); }

void need_eal()
{
    static const char *arguments[] = {"test",
                                      "--no-huge",
                                      "-m256",
                                      "--no-pci",
                                      "--no-shconf",
                                      "--no-telemetry",
                                      "--log-level=lib.eal:error"};
    static const int parsed = rte_eal_init(std::size(arguments), const_cast<char **>(arguments));
    CHECK(parsed >= 0);
}

} // namespace

std::uint64_t value_in(const StatsRow &row, std::string_view name)
{
    const auto field = std::ranges::find(row.fields, name, &StatsField::name);
    require(field != row.fields.end(), name);
    return field->value;
}

std::uint64_t Stream::reported(std::string_view name) const
{
    StatsRow row;
    channel->report(row);
    return value_in(row, name);
}

void Stream::write_backlog()
{
    if (backlog.empty() || !channel || failure || is_paused)
        return;
    for (; !backlog.empty(); backlog.pop_front(), ++written) {
        const std::size_t length =
            backlog.front() == full ? channel->packet_size() : backlog.front();
        if (channel->room().size() < length && !channel->open_packet(length))
            break;
        const MutableBytes record = channel->room().first(length);
        wire::Writer(record.data())
            .put(written, static_cast<std::uint32_t>(length))
            .put_bytes(filler(written, length - shortest));
        channel->commit(length);
        if (marks)
            channel->mark();
        if (never_drains)
            backlog.push_back(backlog.front());
    }
    channel->flush();
}

void Stream::check(Bytes packet)
{
    CHECK(!failure);
    ++packets_read;
    bytes_read += packet.size();
    longest_packet = std::max(longest_packet, packet.size());
    for (wire::Reader reader(packet); !reader.rest().empty(); ++read) {
        CHECK_EQ(reader.get<std::uint32_t>(), read);
        const Bytes body = reader.take(reader.get<std::uint32_t>() - shortest);
        CHECK(reader.ok() &&
              std::memcmp(body.data(), filler(read, body.size()).data(), body.size()) == 0);
        if (echoes)
            send(1);
    }
}

Host::Host(const Address &at, Settings chosen, const Clock &clock)
    : address(at), settings(std::move(chosen)), clock_(clock)
{
    need_eal();
    static std::uint64_t workers = 0;
    worker = WorkerId{++workers * 0x9e3779b97f4a7c15};
}

link::Setup Host::setup(bool outbound_only)
{
    Address own = address;
    own.worker = worker;
    return {*this, own, outbound_only, settings, clock_, {.hugepages = false}, shared_pool_};
}

void Host::attach(std::unique_ptr<net::Link> opened)
{
    link = std::move(opened);
    must(link->listen(EndpointIndex{}));
}

Stream &Host::connect(const Address &remote, EndpointIndex local)
{
    return add(must(link->connect(local, remote)), local, remote);
}

Stream &Host::add(link::ChannelPtr channel, EndpointIndex local, const Address &remote)
{
    Stream &stream = streams.emplace_back();
    channel->user = &stream;
    stream.channel = std::move(channel);
    stream.local = local;
    stream.remote = remote;
    return stream;
}

void Host::poll()
{
    if (const Instant now = clock_.now(); now >= next_tick_) {
        next_tick_ = now + std::chrono::milliseconds(1);
        link->tick(now);
    }
    std::array<link::Packet, 32> burst;
    for (const link::Packet &packet : std::span(burst).first(link->receive(burst)))
        stream_of(*packet.channel).check(packet.bytes);
    for (Stream &stream : streams)
        stream.write_backlog();
}

void Host::accepted(link::ChannelPtr channel, EndpointIndex local, const Address &remote)
{
    CHECK(std::ranges::none_of(streams, [&](const Stream &other) {
        return other.channel && !other.failure && other.local == local &&
               other.remote.ip == remote.ip && other.remote.port == remote.port &&
               other.remote.context == remote.context &&
               (!remote.is_behind_nat || other.remote.worker == remote.worker);
    }));
    add(std::move(channel), local, remote);
}

void Host::merged(link::Channel &duplicate, link::Channel &kept)
{
    stream_of(duplicate).merged_into = &stream_of(kept);
    duplicate.shut_down();
}

void Host::paused(link::Channel &channel, bool is_paused)
{
    stream_of(channel).is_paused = is_paused;
}

void Host::failed(link::Channel &channel, const Error &error)
{
    CHECK(!stream_of(channel).failure);
    stream_of(channel).failure = error;
    channel.shut_down();
}

} // namespace weft::test
