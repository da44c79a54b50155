// SPDX-License-Identifier: BSD-3-Clause
// Regions, reads, writes and fences.
#include "conformance/node.hpp"

using namespace weft;
using namespace weft::test;
using namespace std::chrono_literals;

namespace {

constexpr std::size_t large = (3 << 20) + 5;

/// Runs the body with a connected pair, and with each kind of memory at b.
void with_target(std::size_t length, const RegionOptions &options, const auto &body)
{
    Pair pair;
    pair.shake_hands();
    for (const Exposed::In where : Exposed::both) {
        Exposed target(pair.b, where, length, options);
        body(pair, target, Remote{pair.to_b, target.region.key()});
        pair.settle();
        pair.a.expect_idle();
        pair.b.expect_idle(1);
    }
}

/// A write, a read and an atomic there must each fail alone, and change nothing.
void expect_refusals(Pair &pair, const Remote &at, std::size_t length, Status status,
                     std::string_view words)
{
    const std::vector<std::byte> out = payload(length, 1);
    Inbox in(length);
    CHECK(pair.a.endpoint.write(at, std::span(out), {.data = 1, .flags = WEFT_QUIET}));
    CHECK(pair.a.endpoint.read(at, in.room()));
    const auto *bytes = reinterpret_cast<const std::uint8_t *>(out.data());
    const bool atomic = length <= WEFT_MAX_ATOMIC;
    if (atomic)
        CHECK(pair.a.endpoint.atomic<std::uint8_t>(at, WEFT_OP_STORE,
                                                   {.operand = bytes, .count = length}));
    for (int left = atomic ? 3 : 2; left > 0; --left) {
        const std::string line = pair.a.runtime.explain(pair.a.expect(status));
        CHECK_CONTAINS(line, pair.b.text());
        CHECK_CONTAINS(line, words);
    }
    CHECK(in.is_blank_from(0));
}

} // namespace

TEST(writes_and_reads_of_every_size_move_just_their_bytes)
{
    with_target(large + 3, {}, [](Pair &pair, Exposed &target, const Remote &at) {
        for (const std::size_t size :
             std::initializer_list<std::size_t>{0, 1, 8, 467, 4096, 4097, 100'000, large}) {
            const std::vector<std::byte> out = payload(size, size);
            CHECK(pair.a.endpoint.write(at + 3, std::span(out), {.context = &pair}));
            const Completion written = pair.a.expect();
            CHECK(written.flags == WEFT_WRITE && written.length == size &&
                  written.context == &pair && written.other() == pair.to_b);
            CHECK(target.has_only(3, size, size));

            Inbox in(size);
            CHECK(pair.a.endpoint.read(at + 3, in.room()));
            CHECK(pair.a.expect().flags == WEFT_READ && in.has(size, size));
        }
    });
}

TEST(accesses_may_be_the_first_thing_between_two_peers_or_aim_at_oneself)
{
    for (const Exposed::In where : Exposed::both) {
        Pair pair;
        Exposed theirs(pair.b, where, 100'000), ours(pair.a, where, 100'000);
        const std::vector<std::byte> out = payload(99'000, 1);
        CHECK(pair.a.endpoint.write({pair.to_b, theirs.region.key(), 7}, std::span(out)));
        CHECK(pair.a.endpoint.write({pair.a.add(pair.a), ours.region.key(), 9}, std::span(out)));
        pair.a.expect_many(2);
        CHECK(theirs.has_only(7, out.size(), 1) && ours.has_only(9, out.size(), 1));
    }
}

TEST(accesses_take_vectors_and_injects)
{
    with_target(50'000, {}, [](Pair &pair, Exposed &target, const Remote &at) {
        std::vector<std::byte> out = payload(50'000, 1);
        const Segment from[] = {
            {out.data(), 1}, {nullptr, 0}, {&out[1], 30'000}, {&out[30'001], 19'999}};
        CHECK(pair.a.endpoint.write(at, std::span(from)));
        Inbox in(out.size());
        const Segment to[] = {{in.room().data(), 40'000}, {&in.room()[40'000], 10'000}};
        CHECK(pair.a.endpoint.read(at, std::span(to), {.flags = WEFT_FENCE}));
        std::vector<std::byte> brief = payload(WEFT_MAX_INJECT, 2);
        CHECK(pair.a.endpoint.write(at, std::span(brief), {.flags = WEFT_FENCE | WEFT_INJECT}));
        fill(brief, 3);
        pair.a.expect_many(3);
        CHECK(in.has(out.size(), 1) && holds(target.bytes.first(brief.size()), 2));
        CHECK_EQ(pair.a.endpoint.write(at, std::span(out), {.flags = WEFT_INJECT}).status,
                 WEFT_ERR_LIMIT);
        CHECK_EQ(pair.a.endpoint.read(at, in.room(), {.data = 1}).status, WEFT_ERR_INVALID);
    });
}

TEST(a_writes_data_is_reported_after_its_bytes_are_in_place)
{
    with_target(large + 1, {}, [](Pair &pair, Exposed &target, const Remote &at) {
        for (const std::size_t size : {std::size_t{0}, std::size_t{8}, large}) {
            const std::vector<std::byte> out = payload(size, size);
            CHECK(pair.a.endpoint.write(at + 1, std::span(out), {.data = ~size}));
            const Completion notice = pair.b.expect();
            CHECK(target.has_only(1, size, size));
            CHECK(notice.flags == (WEFT_REMOTE | WEFT_WRITE | WEFT_DATA) && notice.data == ~size &&
                  notice.other() == pair.to_a);
            CHECK(notice.buffer == &target.bytes[1] && notice.length == size &&
                  Key{notice.tag} == at.key);
            pair.a.expect();
        }
    });
}

TEST(a_fence_awaits_earlier_writes_reads_and_messages)
{
    with_target(large, {}, [](Pair &pair, Exposed &target, const Remote &at) {
        const std::vector<std::byte> out = payload(large, 1);
        const std::vector<std::byte> later = payload(8, 2);
        Inbox in(large);
        CHECK(pair.a.endpoint.write(at, std::span(out)));
        CHECK(pair.a.endpoint.read(at, in.room(), {.flags = WEFT_FENCE}));
        CHECK(pair.a.endpoint.write(at + (large - 8), std::span(later), {.flags = WEFT_FENCE}));
        pair.a.expect_many(3);
        CHECK(in.has(large, 1) && holds(target.bytes.last(8), 2));

        // Even a write that needs no help from its target waits until that has the message.
        for (const std::size_t size : size_of_each_protocol) {
            const std::vector<std::byte> flag = payload(8, size);
            pair.b.paused = true;
            pair.b.recv(target.bytes);
            pair.a.send(pair.to_b, std::span(out).first(size));
            CHECK(pair.a.endpoint.write(at, std::span(flag), {.flags = WEFT_FENCE}));
            poll_for(2ms);
            pair.b.paused = false;
            pair.a.expect_many(2);
            CHECK(pair.b.expect().ok() && holds(target.bytes.first(8), size));
        }
    });
}

TEST(thousands_of_accesses_each_way_at_once_all_complete)
{
    constexpr std::size_t count = 3000;
    constexpr std::size_t size = 700;
    Pair pair;
    Exposed at_a(pair.a, Exposed::In::heap, count * size),
        at_b(pair.b, Exposed::In::heap, count * size);
    const std::vector<std::byte> out = payload(count * size, 1);
    Inbox in(count * size);
    for (std::size_t offset = 0; offset < count * size; offset += size) {
        CHECK(pair.a.endpoint.write({pair.to_b, at_b.region.key(), offset},
                                    std::span(out).subspan(offset, size)));
        CHECK(pair.b.endpoint.read({pair.to_a, at_a.region.key(), offset},
                                   in.room().subspan(offset, size)));
    }
    pair.a.expect_many(count);
    pair.b.expect_many(count);
    CHECK(at_b.has_only(0, count * size, 1) && in.has(count * size, 0));
    pair.a.expect_idle(1);
    pair.b.expect_idle(1);
}

TEST(endless_reads_or_granted_data_do_not_keep_a_target_from_sending)
{
    Pair pair;
    Exposed target(pair.b, Exposed::In::heap, large);
    std::vector<std::byte> in(large);
    for (const bool reading : {true, false}) {
        const auto pull = [&] {
            if (reading) {
                CHECK(pair.a.endpoint.read({pair.to_b, target.region.key()}, std::span(in)));
                return;
            }
            pair.a.recv(in);
            pair.b.send(pair.to_a, target.bytes, {.flags = WEFT_QUIET});
        };
        for (int ahead = 0; ahead < 4; ++ahead)
            pull();
        pair.a.expect();
        pair.a.recv({}, {.tag = 1});
        pair.b.send(pair.to_a, {}, {.tag = 1, .flags = WEFT_QUIET | WEFT_ARRIVED});
        for (int pulls = 0; pull(), pair.a.expect().tag != 1; ++pulls)
            CHECK(pulls < 4);
        pair.a.expect_many(4);
    }
}

TEST(a_wrong_key_or_range_fails_that_access_alone_and_changes_nothing)
{
    constexpr std::uint64_t length = 100'000;
    with_target(length, {}, [](Pair &pair, Exposed &target, const Remote &at) {
        for (const std::uint64_t key :
             {std::uint64_t(at.key) ^ 1, std::uint64_t{0}, ~std::uint64_t{0}})
            expect_refusals(pair, {at.peer, Key{key}}, 8, WEFT_ERR_KEY, "key");
        for (const std::uint64_t offset : {length - 7, length, length + 1, 0 - length,
                                           ~std::uint64_t{3}, std::uint64_t{1} << 63})
            expect_refusals(pair, at + offset, 8, WEFT_ERR_RANGE, "within");
        expect_refusals(pair, at, length + 1, WEFT_ERR_RANGE, "within");
        expect_refusals(pair, at + (length + 1), 0, WEFT_ERR_RANGE, "within");
        CHECK(target.is_unchanged());

        const std::vector<std::byte> out = payload(8, 1);
        for (const std::uint64_t offset : {length - 8, length, length - 8})
            CHECK(pair.a.endpoint.write(at + offset, std::span(out), {.flags = WEFT_QUIET}));
        pair.a.expect(WEFT_ERR_RANGE);
        CHECK(target.has_only(length - 8, 8, 1));
    });
}

TEST(a_region_allows_only_its_rights)
{
    with_target(64, {.flags = 0}, [](Pair &pair, Exposed &, const Remote &at) {
        expect_refusals(pair, at, 8, WEFT_ERR_RIGHTS, "WEFT_WRITE");
    });
    for (const std::uint64_t right : {WEFT_READ, WEFT_WRITE}) {
        with_target(64, {.flags = right}, [right](Pair &pair, Exposed &target, const Remote &at) {
            const auto needs = [&](std::uint32_t rights, Posted posted) {
                CHECK(posted);
                pair.a.expect(rights == right ? WEFT_OK : WEFT_ERR_RIGHTS);
            };
            Endpoint &from = pair.a.endpoint;
            std::uint64_t word = 1;
            needs(WEFT_READ | WEFT_WRITE,
                  from.atomic<std::uint64_t>(at, WEFT_OP_SUM, {.operand = &word, .result = &word}));
            CHECK(target.is_unchanged());
            needs(WEFT_WRITE, from.write(at, std::span(&word, 1)));
            needs(WEFT_WRITE, from.atomic<std::uint64_t>(at, WEFT_OP_SUM, {.operand = &word}));
            needs(WEFT_READ, from.read(at, std::span(&word, 1)));
            needs(WEFT_READ, from.atomic<std::uint64_t>(at, WEFT_OP_LOAD, {.result = &word}));
            CHECK_EQ(target.is_unchanged(), right == WEFT_READ);
        });
    }
}

TEST(a_region_may_have_a_key_of_the_users_and_be_named_by_address)
{
    for (const Key key : {Key{0}, Key{~std::uint64_t{0}}}) {
        with_target(
            64, {.flags = WEFT_READ | WEFT_WRITE | WEFT_BY_ADDRESS, .key = key},
            [key](Pair &pair, Exposed &target, const Remote &at) {
                CHECK_CONTAINS(must_fail(pair.b.endpoint.open_region(target.bytes, {.key = key}),
                                         WEFT_ERR_KEY),
                               "another");
                const auto address = reinterpret_cast<std::uintptr_t>(target.bytes.data());
                for (const std::uint64_t offset : {std::uint64_t{0}, address - 1, address + 57})
                    expect_refusals(pair, at + offset, 8, WEFT_ERR_RANGE, "WEFT_BY_ADDRESS");
                const std::vector<std::byte> out = payload(8, 1);
                CHECK(at.key == key && pair.a.endpoint.write(at + address + 56, std::span(out)));
                CHECK(pair.a.expect().ok() && target.has_only(56, 8, 1));
            });
    }
}

TEST(ten_thousand_regions_have_keys_of_their_own_and_all_are_reached)
{
    constexpr std::size_t count = 10'000;
    Pair pair;
    pair.shake_hands();
    const Buffer memory = must(pair.b.runtime.allocate(count * 8));
    std::vector<Region> regions;
    const std::vector<std::byte> out = payload(count * 8, 1);
    std::uint64_t varying = 0;
    for (std::size_t at = 0; at < count * 8; at += 8) {
        const Key key =
            regions.emplace_back(must(pair.b.endpoint.open_region(memory.bytes().subspan(at, 8))))
                .key();
        varying |= std::uint64_t(key) ^ std::uint64_t(regions.front().key());
        CHECK(pair.a.endpoint.write({pair.to_b, key}, std::span(out).subspan(at, 8)));
    }
    pair.a.expect_many(count);
    CHECK(holds(memory.bytes(), 1) && varying == ~std::uint64_t{0});
    CHECK_CONTAINS(must_fail(pair.b.endpoint.close(), WEFT_ERR_BUSY), "regions");
    regions.erase(regions.begin(), regions.end() - 1);
    CHECK_EQ(weft_buffer_free(pair.b.runtime.handle(), memory.bytes().data()), WEFT_ERR_BUSY);
}

TEST(a_closed_region_is_not_touched_even_by_an_access_under_way)
{
    constexpr std::size_t length = 8 << 20;
    Pair pair;
    pair.shake_hands();
    for (const Exposed::In where : Exposed::both) {
        for (const bool writing : {true, false}) {
            Exposed target(pair.b, where, length);
            const Remote at{pair.to_b, target.region.key()};
            std::vector<std::byte> local = payload(length, 1);
            CHECK(writing ? pair.a.endpoint.write(at, std::span(local))
                          : pair.a.endpoint.read(at, std::span(local)));
            poll_until([&] { return std::memcmp(local.data(), target.bytes.data(), 8) == 0; });
            must(target.region.close());
            if (Bed::current().has_card() && std::ranges::equal(local, target.bytes)) {
                pair.a.next(); // It was too quick to be caught.
                continue;
            }
            fill(target.bytes, 2);
            // Nor does it go on in another region that has the key now.
            Exposed successor(pair.b, where, length, {.key = at.key});
            pair.a.expect(WEFT_ERR_KEY);
            CHECK(successor.is_unchanged() && successor.region.close());
            CHECK(target.has_only(0, length, 2) &&
                  std::memcmp(&local[length - 8], &target.bytes[length - 8], 8) != 0);
            expect_refusals(pair, at, 8, WEFT_ERR_KEY, "closed");
            CHECK_EQ(weft_region_close(weft_endpoint_worker(pair.b.endpoint.handle()),
                                       std::uint64_t(at.key)),
                     WEFT_ERR_KEY);
        }
    }
    pair.a.expect_idle();
    pair.b.expect_idle();
}

TEST(an_access_either_takes_effect_or_fails_when_its_region_closes_at_that_moment)
{
    with_target(8, {}, [](Pair &pair, Exposed &lasting, const Remote &) {
        Exposed target(pair.b, lasting.memory.index() == 0 ? Exposed::In::heap : Exposed::In::pool,
                       8);
        const std::uint64_t one = 1;
        CHECK(pair.a.endpoint.atomic<std::uint64_t>({pair.to_b, target.region.key()}, WEFT_OP_SUM,
                                                    {.operand = &one}, {.data = 5}));
        must(target.region.close());
        pair.a.expect(target.is_unchanged() ? WEFT_ERR_KEY : WEFT_OK);
        CHECK(target.is_unchanged() || pair.b.expect().data == 5);
    });
}

TEST(a_write_sends_what_waits_for_the_next_operation)
{
    if (Bed::current().is_lossy())
        skip("a lost packet is sent again only at a poll");
    with_target(8, {}, [](Pair &pair, Exposed &, const Remote &at) {
        pair.a.paused = true;
        pair.b.recv({});
        pair.a.send(pair.to_b, {}, {.flags = WEFT_MORE | WEFT_QUIET});
        CHECK(pair.a.endpoint.write(at, std::span<char>(), {.flags = WEFT_QUIET}));
        pair.b.expect();
        pair.a.paused = false;
    });
}

TEST(close_reports_a_write_that_was_refused_meanwhile)
{
    Pair pair({.engine = ",linger=30s"});
    CHECK(pair.a.endpoint.write({pair.to_b, Key{1}}, std::span<char>(), {.flags = WEFT_QUIET}));
    CHECK_CONTAINS(must_fail(pair.a.close(), WEFT_ERR_UNDELIVERED), "refused");
}

TEST(close_waits_for_accepted_writes)
{
    Pair pair({.engine = ",linger=30s"});
    Exposed target(pair.b, Exposed::In::heap, large);
    const std::vector<std::byte> out = payload(large, 1);
    CHECK(pair.a.endpoint.write({pair.to_b, target.region.key()}, std::span(out),
                                {.flags = WEFT_QUIET}));
    must(pair.a.close());
    CHECK(target.has_only(0, large, 1));
}

TEST(a_region_counts_what_peers_change_in_it)
{
    Pair pair({}, {.counts = true});
    Counter &writes = pair.b.counters.front(); // Of its sends too, but it makes none.
    std::uint64_t word = 1;
    for (std::uint64_t expected = 0; const Exposed::In where : Exposed::both) {
        Exposed target(pair.b, where, sizeof word, {.writes = &writes});
        const Remote at{pair.to_b, target.region.key()};
        CHECK(pair.a.endpoint.write(at, std::span(&word, 1)));
        CHECK(pair.a.endpoint.read(at, std::span(&word, 1)));
        CHECK(pair.a.endpoint.write({at.peer, at.key, 1}, std::span(&word, 1)));
        pair.a.expect_many(2);
        pair.a.expect(WEFT_ERR_RANGE);
        CHECK_EQ(weft_counter_poll(writes.handle()).done, ++expected);
    }
}
