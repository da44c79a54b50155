// SPDX-License-Identifier: BSD-3-Clause
// A peer's frames are input. These come from a channel that writes whatever the test likes.
#include "api/entry.hpp"
#include "core/endpoint.hpp"
#include "core/post.hpp"
#include "proto/dispatch.hpp"
#include "support/payload.hpp"
#include "support/test.hpp"
#include "wire/call.hpp"
#include "wire/frame.hpp"

#include <random>

using namespace weft;
using namespace weft::test;
using namespace weft::wire;

namespace {

using Packet = std::vector<std::byte>;

template <typename Frame>
Packet frame(const Frame &fields, std::size_t tail = 0, const Label *label = nullptr)
{
    Packet bytes(head_size<Frame>(label) + tail);
    write_header(bytes.data(), label, fields, tail);
    return bytes;
}

Packet operator+(Packet first, const Packet &second)
{
    first.insert(first.end(), second.begin(), second.end());
    return first;
}

core::Runtime &runtime()
{
    static weft_runtime *const started = [] {
        weft_runtime *opened = nullptr;
        CHECK_EQ(weft_runtime_open("--vdev=weft_engine0,linger=1ms", &opened), WEFT_OK);
        return opened;
    }();
    return core::unwrap(started);
}

/// Takes all that the engine writes, and drops it.
class Sink final : public link::Channel {
public:
    Sink() : Channel(4096) {}
    bool open_packet(std::size_t) override
    {
        cursor_ = bytes_.data();
        limit_ = cursor_ + bytes_.size();
        return true;
    }
    void set_packet_size(std::size_t size) { packet_size_ = size; }
    std::uint64_t lend(Bytes, Bytes) override { return ++lent; }
    void flush() override {}
    bool delivered() const override { return true; }
    void shut_down() override {}
    void release() override {}

    std::uint64_t lent = 0;

private:
    std::array<std::byte, 4096> bytes_{};
};

constexpr std::size_t message_size = 1000;
constexpr Label label{.tag = 1, .data = 0, .flags = 0};
constexpr TransferId ours{0};
constexpr TransferId theirs{5};

constexpr std::size_t fetch_size = 50;
constexpr std::size_t region_size = 200;
constexpr std::uint64_t region_key = 9;

RmaHeader access(RmaHeader::Kind kind, std::uint64_t length, std::uint8_t op = WEFT_OP_SUM)
{
    return {region_key, 0, length, 0, kind, 0, op, WEFT_UINT64, 0};
}

RmaHeader write_of(std::uint64_t length) { return access(RmaHeader::Kind::write, length); }

/// With so many ranges, each of which is `range`.
Packet list_of(RmaHeader::Kind kind, std::uint64_t length, std::uint64_t count, weft_range range)
{
    Packet bytes = frame(RmaHeader{region_key, count, length, 0, kind, RmaHeader::list, 0, 0, 0},
                         count * sizeof range);
    for (std::size_t at = head_size<RmaHeader>(); at < bytes.size(); at += sizeof range)
        std::memcpy(&bytes[at], &range, sizeof range);
    return bytes;
}

constexpr Label request_label{request_tag(1), 3, Label::internal | Label::has_data};

/// An endpoint with a region, one send announced, one read out, one receive posted, and one waiting
/// for its peer to fail.
struct Victim {
    explicit Victim(std::uint32_t send_flags = 0)
    {
        const Address address{.host = {}, .ip = Ip::v4(0xc6120001), .port = 1};
        endpoint->connections.accept({link::ChannelPtr(&channel), &device}, address);
        const auto peer = static_cast<weft_peer>(runtime().peers.add(address));
        weft_send_op send{};
        send.buffer = out.data();
        send.length = out.size();
        send.peer = peer;
        send.flags = send_flags;
        CHECK_EQ(core::send(*endpoint, send), WEFT_QUEUED);
        weft_rma_op read{};
        read.buffer = fetched.room().data();
        read.length = fetch_size;
        read.peer = peer;
        CHECK_EQ(core::read(*endpoint, read), WEFT_QUEUED);
        must(regions.open({sizeof(weft_region_options), exposed.room().data(), region_size,
                           region_key, WEFT_READ | WEFT_WRITE | WEFT_OWN_KEY, nullptr},
                          nullptr));
        for (const std::uint64_t tag : {label.tag, ~std::uint64_t{0}}) {
            weft_recv_op recv{};
            recv.buffer = in.room().data();
            recv.length = message_size;
            recv.peer = peer;
            recv.tag = tag;
            CHECK_EQ(core::recv(*endpoint, recv), WEFT_QUEUED);
        }
    }
    ~Victim() { (void)core::close(*endpoint, 0); }

    /// Returns whether the connection failed over the packet.
    bool fails_on(const Packet &packet)
    {
        link::Packet burst[] = {{&channel, packet}};
        proto::ArrayReader no_reader;
        proto::dispatch(burst, proto::OnUnexpected::keep, no_reader);
        const bool failed = proto::Connection::of(channel).failed();
        endpoint->worker.progress();
        CHECK(in.is_blank_from(message_size) && fetched.is_blank_from(fetch_size) &&
              exposed.is_blank_from(region_size));
        if (failed) {
            std::array<weft_completion, 16> room{};
            const std::span done =
                std::span(room).first(endpoint->own_queue.poll(std::span<weft_completion>(room)));
            CHECK_EQ(std::ranges::count_if(
                         done,
                         [](const weft_completion &one) { return (one.flags & WEFT_REMOTE) == 0; }),
                     4);
            CHECK(std::ranges::count(done, WEFT_ERR_PROTOCOL, &weft_completion::status) > 0);
        }
        return failed;
    }

    /// Stores bytes of `out` in the receive's buffer, as a network link does as soon as they
    /// arrive. Returns the frame that it passes on in their place.
    Packet place(std::size_t offset, std::size_t length)
    {
        Packet head = frame(Data{theirs, offset}, length);
        head.resize(link::bulk_head_size);
        std::byte *target =
            channel.bulk_sink->locate(channel, head, length, link::BulkSink::Trust::verified);
        CHECK(target);
        std::memcpy(target, &out[offset], length);
        channel.bulk_sink->note_placed(channel, head, length);
        return head;
    }

    Sink channel;
    core::ConfiguredDevice device{"test", {100, 500, 4096}, false, nullptr};
    Packet out = payload(message_size, 1);
    Inbox in{message_size};
    Inbox fetched{fetch_size};
    Inbox exposed{region_size};
    std::unique_ptr<core::Endpoint> endpoint = must(core::Endpoint::open(runtime(), {}));
    proto::Regions &regions = endpoint->worker.engine.regions;
};

const std::vector<Packet> sound = {
    frame(Eager{}, 2000, &label),
    frame(FirstSegment{1500}, 700, &label) + frame(NextSegment{}, 800),
    frame(Rts{2000, theirs}, 16, &label),
    frame(CopyInvitation{ours}, 32),
    frame(Cts{ours, 10, message_size, 0}),
    frame(Cts{ours, 10, 10, 1}),
    frame(Confirm{7}),
    frame(write_of(100), 60) + frame(RmaData{}, 40),
    frame(write_of(region_size + 1), region_size + 1),
    frame(access(RmaHeader::Kind::read, region_size)),
    frame(access(RmaHeader::Kind::fetching_atomic, 64, WEFT_OP_AND_XOR), 1) + frame(RmaData{}, 127),
    frame(RmaReadData{}, fetch_size) + frame(RmaAck{1, WEFT_OK}),
    frame(RmaAck{1, WEFT_ERR_RANGE}),
    list_of(RmaHeader::Kind::write, 100, 2, {150, 50}) + frame(ListRts{theirs, 0}),
    list_of(RmaHeader::Kind::write, 100, 2, {151, 50}) + frame(ListRts{theirs, 0}),
    list_of(RmaHeader::Kind::read, 99, 2, {0, 50}),
    frame(Withdraw{theirs}, 0, &label),
    frame(Eager{}, 40, &request_label),
    frame(Rts{1 << 20, theirs}, 0, &request_label),
    frame(Fin{ours, 0}),
    frame(Credit{100, CreditType::bytes, 0}),
    frame(CreditRequest{100, CreditType::announcements, 0}),
};

} // namespace

TEST(sound_frames_are_accepted_and_no_part_of_one_is)
{
    for (const Packet &packet : sound) {
        CHECK(!Victim().fails_on(packet));
        for (const std::size_t length : {std::size_t{1}, std::size_t{5}, packet.size() - 1})
            CHECK(Victim().fails_on(
                Packet(packet.begin(), packet.begin() + static_cast<long>(length))));
    }
}

TEST(frames_that_break_the_protocol_fail_the_peer)
{
    const std::vector<Packet> broken = {
        Packet(4),
        frame(Eager{}, 7),
        frame(NextSegment{}, 1),
        frame(FirstSegment{10}, 11, &label),
        frame(FirstSegment{~0ULL}, 1, &label),
        frame(FirstSegment{10}, 5, &label) + frame(FirstSegment{10}, 5, &label),
        frame(FirstSegment{10}, 5, &label) + frame(NextSegment{}, 6),
        frame(FirstSegment{128 << 10}, 1, &label),
        frame(Rts{10, theirs}, link::max_description + 1, &label),
        frame(Data{theirs, 0}, 1),
        frame(CopyInvitation{theirs}),
        frame(Cts{ours, message_size + 1, message_size + 1, 0}),
        frame(Cts{ours, 20, 10, 0}),
        frame(Cts{ours, 20, 100, 0}) + frame(Cts{ours, 10, 100, 0}),
        frame(Confirmed{1}),
        frame(RmaHeader{region_key, 0, 8, 0, RmaHeader::Kind::write, RmaHeader::done, 0, 0, 0}),
        frame(RmaData{}, 1),
        frame(write_of(10), 11),
        frame(write_of(10), 5) + frame(RmaData{}, 6),
        frame(write_of(10), 5) + frame(write_of(10), 10),
        frame(access(RmaHeader::Kind{4}, 0)),
        frame(access(RmaHeader::Kind::read, 8), 8),
        frame(access(RmaHeader::Kind::atomic, 7), 7),
        frame(access(RmaHeader::Kind::atomic, 8, WEFT_OP_LOAD)),
        frame(access(RmaHeader::Kind::atomic, 8, 200), 8),
        frame(access(RmaHeader::Kind::fetching_atomic, WEFT_MAX_ATOMIC + 8, WEFT_OP_LOAD)),
        frame(RmaReadData{}, fetch_size + 1),
        frame(RmaReadData{}, fetch_size - 1) + frame(RmaAck{1, WEFT_OK}),
        frame(RmaAck{2, WEFT_ERR_KEY}),
        frame(RmaAck{1, WEFT_QUEUED}),
        frame(ListRts{theirs, 0}),
        frame(ListRts{theirs, 1}),
        list_of(RmaHeader::Kind::read, 8, 1, {0, 8}) + frame(ListRts{theirs, 0}),
        list_of(RmaHeader::Kind::write, 8, 1, {0, 8}) + frame(RmaData{}, 8),
        list_of(RmaHeader::Kind::atomic, 8, 1, {0, 8}),
        frame(RmaHeader{region_key, WEFT_MAX_LIST + 1, 8, 0, RmaHeader::Kind::read, RmaHeader::list,
                        0, 0, 0}),
        frame(Abort{theirs}),
        frame(Fin{ours, 0}) + frame(Fin{ours, 0}),
        frame(Credit{1, CreditType{2}, 0}),
        frame(CreditRequest{1, CreditType{9}, 0}),
    };
    for (const Packet &packet : broken)
        CHECK(Victim().fails_on(packet));
}

TEST(data_outside_its_grant_fails_the_peer)
{
    for (const Packet &packet :
         {frame(Data{theirs, 0}, message_size + 1), frame(Data{theirs, 1}, 1),
          frame(Data{theirs, ~0ULL}, 2), frame(Data{theirs, 0}, 0)}) {
        Victim victim;
        CHECK(!victim.fails_on(frame(Rts{2000, theirs}, 0, &label)));
        CHECK(victim.fails_on(packet));
    }
}

TEST(placed_bytes_complete_a_receive_in_whichever_order_they_were_stored)
{
    Victim victim;
    CHECK(!victim.fails_on(frame(Rts{message_size, theirs}, 0, &label)));
    const Packet second = victim.place(400, 600);
    CHECK(!victim.fails_on(victim.place(0, 400) + second));
    weft_completion done{};
    CHECK_EQ(victim.endpoint->own_queue.poll(std::span<weft_completion>(&done, 1)), 1U);
    CHECK(done.status == WEFT_OK && done.length == message_size && victim.in.has(message_size, 1));
}

TEST(a_placed_frame_never_stands_for_bytes_that_were_not_stored)
{
    const Packet rts = frame(Rts{message_size, theirs}, 0, &label);
    for (const bool is_forged : {false, true}) {
        Victim victim;
        CHECK(!victim.fails_on(rts));
        const Packet after_gap = victim.place(1, message_size - 1);
        CHECK(victim.fails_on(is_forged ? frame(Placed{theirs, message_size}) : after_gap));
    }

    // This one is held back until a second message has the same id.
    Victim victim;
    constexpr Label second_label{.tag = ~std::uint64_t{0}, .data = 0, .flags = 0};
    CHECK(!victim.fails_on(rts));
    const Packet stale = victim.place(0, message_size);
    CHECK(!victim.fails_on(frame(Data{theirs, 0}, message_size)));
    CHECK(!victim.fails_on(frame(Rts{message_size, theirs}, 0, &second_label)));
    victim.place(message_size - 1, 1);
    CHECK(victim.fails_on(stale));
}

TEST(no_frame_completes_a_send_whose_buffer_the_channel_still_reads)
{
    for (const std::uint32_t level : {0U, std::uint32_t{WEFT_ARRIVED}}) {
        Victim victim(level);
        victim.channel.borrows = true;
        victim.channel.set_packet_size(600);
        CHECK(!victim.fails_on(frame(Cts{ours, message_size, message_size, 0})));
        CHECK(victim.channel.lent != 0);
        CHECK(level == 0 || !victim.fails_on(frame(Confirmed{1})));
        weft_completion done{};
        CHECK_EQ(victim.endpoint->own_queue.poll(std::span<weft_completion>(&done, 1)), 0U);

        victim.channel.bulk_sink->on_returned(victim.channel, victim.channel.lent);
        CHECK_EQ(victim.endpoint->own_queue.poll(std::span<weft_completion>(&done, 1)), 1U);
        CHECK(done.status == WEFT_OK && (done.flags & WEFT_SEND) != 0);
    }
}

TEST(a_lists_bytes_stay_within_its_ranges_and_a_users_receive_cannot_be_aborted)
{
    for (const std::size_t length : {100U, 101U}) {
        Victim victim;
        CHECK(!victim.fails_on(list_of(RmaHeader::Kind::write, 100, 2, {150, 50}) +
                               frame(ListRts{theirs, 0})));
        victim.endpoint->worker.progress();
        CHECK_EQ(victim.fails_on(frame(Data{theirs, 0}, length)), length != 100);
        CHECK_EQ(victim.exposed.is_blank_from(150), length != 100);
    }
    Victim victim;
    CHECK(!victim.fails_on(frame(Rts{2000, theirs}, 0, &label)));
    CHECK(victim.fails_on(frame(Abort{theirs})));
}

TEST(more_accesses_than_the_window_holds_fail_the_peer)
{
    const Packet one = frame(access(RmaHeader::Kind::read, 1));
    Packet many;
    for (std::int64_t cost = 0; cost < rma_window; cost += cost_in_bytes(0))
        many.insert(many.end(), one.begin(), one.end());
    CHECK(!Victim().fails_on(many));
    CHECK(Victim().fails_on(many + one));
}

TEST(a_fifth_unanswered_list_fails_the_peer)
{
    const Packet one = list_of(RmaHeader::Kind::read, 8, 1, {0, 8});
    Victim victim;
    CHECK(!victim.fails_on(one + one + one + one));
    CHECK(victim.fails_on(one));
}

TEST(randomly_damaged_frames_never_write_outside_a_buffer)
{
    std::mt19937_64 random(seed());
    std::vector<Packet> samples = sound;
    samples.push_back(frame(Data{theirs, 0}, 500));
    for (int round = 0; round < 1000; ++round) {
        Victim victim;
        for (int count = 0; count < 6; ++count) {
            Packet packet = samples[random() % samples.size()];
            if (random() % 2 == 0)
                packet[random() % std::min<std::size_t>(packet.size(), 44)] ^= std::byte{1}
                                                                               << random() % 8;
            if (victim.fails_on(packet))
                break;
        }
    }
}
