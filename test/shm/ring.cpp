// SPDX-License-Identifier: BSD-3-Clause
#include "next_packet.hpp"
#include "runtime/cache_hints.hpp"
#include "support/payload.hpp"
#include "support/test.hpp"

#include <random>
#include <thread>

using namespace weft;
using namespace weft::shm;
using namespace weft::test;

namespace {

struct BothEnds {
    /// False if there is no room.
    bool write(std::size_t length, auto &&fill_in)
    {
        writer.refresh();
        if (writer.room().size() < length)
            return false;
        fill_in(writer.room().first(length));
        writer.publish(length);
        claim_cache_lines(writer.lines_ahead(length % 7 == 0 ? max_ring : 0));
        return true;
    }

    void release()
    {
        if (!reader.should_release())
            return;
        for (const MutableBytes lines : reader.unreleased())
            claim_cache_lines(lines);
        reader.release();
    }

    Mapping memory = must(Mapping::anonymous(outbox_size(min_ring), {}));
    RingWriter writer{memory.bytes()};
    RingReader reader{memory.bytes()};
};

std::size_t length_of(std::uint64_t id)
{
    return 1 + id * 0x9e3779b1 % (id % 3 == 0 ? max_packet : 200);
}

} // namespace

TEST(packets_cross_between_threads_whole_and_in_order)
{
    constexpr std::uint64_t count = 30'000;
    BothEnds ring;
    const std::jthread producer([&](const std::stop_token &stop) {
        for (std::uint64_t id = 0; id < count; ++id)
            while (!ring.write(length_of(id), [id](MutableBytes room) { fill(room, id); }) &&
                   !stop.stop_requested())
                std::this_thread::yield();
    });
    for (std::uint64_t id = 0; id < count; std::this_thread::yield()) {
        for (Bytes packet = next_packet(ring.reader); !packet.empty();
             packet = next_packet(ring.reader), ++id) {
            CHECK(packet.size() == length_of(id) && holds(packet, id));
            ring.release();
        }
    }
    CHECK(!ring.reader.is_damaged() && !ring.writer.is_damaged());
}

TEST(stale_payload_never_passes_for_a_header)
{
    // Every word of every payload looks like a header of the next lap.
    BothEnds ring;
    std::mt19937_64 random(seed());
    for (int count = 0; count < 20'000; ++count) {
        const auto lap = static_cast<std::uint32_t>(ring.reader.position() / min_ring);
        // Long runs of short records too, in which the writer does not look at the next line.
        const bool is_short = count % 2000 > 1000 && random() % 600 != 0;
        const std::size_t words = 1 + random() % (is_short ? 15 : 300);
        CHECK(ring.write(words * 4, [&](MutableBytes room) {
            std::fill_n(reinterpret_cast<std::uint32_t *>(room.data()), words, (lap + 2) << 16 | 8);
        }));
        CHECK_EQ(next_packet(ring.reader).size(), words * 4);
        CHECK(next_packet(ring.reader).empty());
        ring.release();
    }
}

TEST(the_lap_stamp_may_wrap)
{
    BothEnds ring;
    std::size_t wrong = 0;
    for (std::uint64_t id = 0; ring.reader.position() / min_ring < 66'000; ++id) {
        const std::size_t length = max_packet - id % 64 * cache_line;
        wrong += !ring.write(length, [](MutableBytes) {}) ||
                 next_packet(ring.reader).size() != length || !next_packet(ring.reader).empty();
        ring.release();
    }
    CHECK_EQ(wrong, 0U);
}

TEST(a_full_ring_overwrites_nothing)
{
    BothEnds ring;
    std::uint64_t written = 0;
    for (std::uint64_t read = 0; read < 5000; ++read) {
        ring.release();
        const Bytes held = next_packet(ring.reader);
        while (ring.write(length_of(written), [&](MutableBytes room) { fill(room, written); }))
            ++written;
        const Bytes packet = held.empty() ? next_packet(ring.reader) : held;
        CHECK(packet.size() == length_of(read) && holds(packet, read));
    }
}

TEST(the_unreleased_lines_are_those_that_were_read)
{
    BothEnds ring;
    std::uint64_t released = 0;
    for (std::uint64_t id = 0; id < 1000; ++id) {
        CHECK(ring.write(length_of(id), [](MutableBytes) {}) && !next_packet(ring.reader).empty());
        const auto [older, newer] = ring.reader.unreleased();
        CHECK_EQ(older.size() + newer.size(), ring.reader.position() - released);
        CHECK(std::to_address(newer.end()) == ring.reader.record());
        released = ring.reader.should_release() ? ring.reader.position() : released;
        ring.release();
    }
}

TEST(damage_is_noticed_on_both_sides)
{
    for (const std::uint32_t header : {0U, 0x10000U, 0x1ffffU, 0xdeadbeefU}) {
        BothEnds ring;
        ring.write(8, [](MutableBytes) {});
        std::memcpy(&ring.memory.bytes()[ring_offset], &header, sizeof header);
        CHECK(next_packet(ring.reader).empty());
        ring.reader.check_consistency();
        CHECK(ring.reader.is_damaged());
    }
    for (const std::uint64_t consumed : {3ULL, 128ULL, ~63ULL}) {
        BothEnds ring;
        ring.write(8, [](MutableBytes) {});
        ring.writer.control().consumed = consumed;
        ring.writer.refresh();
        CHECK(ring.writer.is_damaged() && ring.writer.room().size() <= max_packet);
    }
}
