// SPDX-License-Identifier: BSD-3-Clause
// Reads and writes of many scattered ranges.
#include "conformance/node.hpp"

#include <weft/telemetry.hpp>

#include <random>

using namespace weft;
using namespace weft::test;

namespace {

/// Cuts so many bytes into pieces, and shuffles most of them. Some stay neighbours, and some are
/// empty.
std::vector<Range> scatter_pages(std::size_t length, std::size_t longest, std::mt19937_64 &random)
{
    std::vector<Range> pages;
    for (std::size_t at = 0; at < length; at += pages.back().length)
        pages.push_back({at, std::min<std::size_t>(random() % (longest + 1), length - at)});
    std::shuffle(pages.begin() + std::ssize(pages) / 8, pages.end(), random);
    return pages;
}

std::vector<Segment> segments_in(std::span<std::byte> memory, std::span<const Range> pages)
{
    std::vector<Segment> segments;
    for (const Range &page : pages)
        segments.push_back({memory.data() + page.offset, page.length});
    return segments;
}

std::vector<std::byte> joined(std::span<const std::byte> memory, std::span<const Range> pages)
{
    std::vector<std::byte> bytes;
    for (const Range &page : pages)
        std::ranges::copy(memory.subspan(page.offset, page.length), std::back_inserter(bytes));
    return bytes;
}

/// `a` has local pages, and `b` a region, both of `length` bytes and cut differently.
struct Scattered {
    Scattered(Pair &nodes, Exposed::In where, std::size_t length, std::size_t longest)
        : pair(nodes), region(pair.b, where, length), memory(payload(length, 1)),
          pages(scatter_pages(length, longest, random)), local(segments_in(memory, pages)),
          ranges(scatter_pages(length, longest, random))
    {
    }

    RemoteList remote() const { return {pair.to_b, region.region.key(), ranges}; }
    void write(const AccessOptions &options = {})
    {
        post([&] { return pair.a.endpoint.write_list(remote(), local, options); });
    }
    void read(const AccessOptions &options = {})
    {
        post([&] { return pair.a.endpoint.read_list(remote(), local, options); });
    }
    bool sides_agree() const { return joined(memory, pages) == joined(region.bytes, ranges); }

    std::mt19937_64 random{seed()};
    Pair &pair;
    Exposed region;
    std::vector<std::byte> memory;
    std::vector<Range> pages;
    std::vector<Segment> local;
    std::vector<Range> ranges;
};

std::uint64_t total_of(Node &node, const char *counter)
{
    return must(Report::of(node.endpoint, WEFT_TOPIC_PEERS))[0].value(counter);
}

} // namespace

TEST(a_list_moves_every_byte_to_its_place_and_completes_once)
{
    Pair pair({.counts = true});
    std::uint64_t rounds = 0;
    for (const Exposed::In where : Exposed::both) {
        for (const auto &[length, longest] : {std::pair<std::size_t, std::size_t>{0, 1},
                                              {5, 2},
                                              {30'000, 40},
                                              {2'500'000, 9000},
                                              {1'500'000, 300'000}}) {
            Scattered test(pair, where, length, longest);
            test.write({.data = 42, .context = &test});
            const Completion told = pair.b.expect();
            CHECK(test.sides_agree());
            CHECK(told.flags == (WEFT_REMOTE | WEFT_WRITE | WEFT_DATA | WEFT_LIST));
            CHECK(told.data == 42 && told.length == length && !told.buffer);
            const Completion done = pair.a.expect();
            CHECK(done.is(WEFT_WRITE) && done.is(WEFT_LIST) && done.context == &test);
            CHECK_EQ(done.length, length);

            fill(test.region.bytes, 2);
            test.read({.flags = WEFT_FENCE});
            CHECK(pair.a.expect().flags == (WEFT_READ | WEFT_LIST) && test.sides_agree());
            ++rounds;
            poll_until([&] { return pair.b.counters[4].poll().done == rounds; });
            CHECK(pair.a.counters[2].poll().done == rounds &&
                  pair.a.counters[3].poll().done == rounds);
            CHECK_EQ(pair.b.counters[5].poll().done, rounds);
        }
    }
    pair.a.expect_idle();
    pair.b.expect_idle();
}

TEST(a_list_goes_by_the_links_copies_and_not_in_packets)
{
    Pair pair;
    pair.shake_hands();
    const bool has_copies =
        Bed::current().is_local() || (Bed::current().has_card() && Bed::current().reads());
    for (const Exposed::In where : Exposed::both) {
        Scattered test(pair, where, 2'000'000, 8192);
        const char *counter = Bed::current().is_local() ? "ring_bytes_sent" : "card_copies";
        const std::uint64_t before =
            has_copies ? total_of(pair.b, counter) + total_of(pair.a, counter) : 0;
        test.read();
        CHECK(pair.a.expect().ok() && test.sides_agree());
        fill(test.memory, 3);
        test.write({.data = 1});
        CHECK(pair.b.expect().ok() && test.sides_agree());
        pair.a.expect();
        if (!has_copies)
            continue;
        const std::uint64_t added = total_of(pair.b, counter) + total_of(pair.a, counter) - before;
        CHECK(Bed::current().is_local() ? added < 100'000 : added > 400);
    }
}

TEST(a_bad_range_fails_its_list_before_any_byte_changes_and_is_named)
{
    Pair pair;
    for (const Exposed::In where : Exposed::both) {
        Scattered test(pair, where, 300'000, 1000);
        const std::size_t index = test.ranges.size() - 3;
        for (const std::uint64_t offset : {std::uint64_t{300'001}, ~std::uint64_t{0}}) {
            test.ranges[index].offset = test.ranges.back().offset = offset;
            test.write({.data = 1});
            test.read();
            for (std::size_t left = 2; left > 0; --left) {
                const Completion failed = pair.a.expect(WEFT_ERR_RANGE);
                CHECK(failed.lost == index && failed.length == 0);
                CHECK_CONTAINS(pair.a.runtime.explain(failed), "range " + std::to_string(index));
            }
            CHECK(test.region.is_unchanged() && holds(test.memory, 1));
        }
    }
    pair.a.expect_idle();
    pair.b.expect_idle();
}

TEST(wrong_lists_are_refused_and_so_are_a_wrong_key_and_missing_rights)
{
    Pair pair;
    Exposed region(pair.b, Exposed::In::heap, 100, {.flags = WEFT_READ});
    std::vector<std::byte> memory = payload(100, 1);
    std::vector<Segment> local = {{memory.data(), 60}, {nullptr, 40}};
    std::vector<Range> ranges = {{0, 99}};
    const auto write = [&](Key key) {
        return pair.a.endpoint.write_list({pair.to_b, key, ranges}, local);
    };
    const Key key = region.region.key();
    CHECK_CONTAINS(write(key).error().message, "local segment 1");
    local[1].base = &memory[60];
    CHECK_CONTAINS(write(key).error().message, "100 bytes and the remote one 99");
    ranges.resize(WEFT_MAX_LIST + 1);
    CHECK_CONTAINS(must_fail(Result<>(write(key).error()), WEFT_ERR_LIMIT), "`remote` has 1048577");
    ranges = {{0, 100}};
    local.resize(WEFT_MAX_LIST + 1);
    CHECK_CONTAINS(must_fail(Result<>(write(key).error()), WEFT_ERR_LIMIT), "`local` has 1048577");
    CHECK_EQ(pair.a.endpoint.read_list({pair.to_b, key, ranges}, local).status, WEFT_ERR_LIMIT);
    local.resize(2);
    CHECK(!pair.a.endpoint.read_list({pair.to_b, key, ranges}, local, {.data = 1}));
    CHECK(write(key) && write(Key{static_cast<std::uint64_t>(key) + 1}));
    const std::array statuses = {pair.a.next().status, pair.a.next().status};
    CHECK(std::ranges::is_permutation(statuses, std::array{WEFT_ERR_RIGHTS, WEFT_ERR_KEY}));
    CHECK(region.is_unchanged());
    pair.a.expect_idle();
    pair.b.expect_idle(1);
}

TEST(lists_go_both_ways_at_once_and_keep_to_fences_and_cancels)
{
    Pair pair;
    Scattered test(pair, Exposed::In::heap, 400'000, 5000);
    Exposed at_a(pair.a, Exposed::In::heap, 400'000);
    std::vector<std::byte> at_b(at_a.bytes.size());
    const std::vector<Segment> into = segments_in(at_b, test.ranges);
    for (std::size_t count = 0; count < 6; ++count) {
        test.write({.flags = WEFT_QUIET});
        post([&] {
            return pair.b.endpoint.read_list({pair.to_a, at_a.region.key(), test.ranges}, into,
                                             {.flags = WEFT_QUIET});
        });
    }
    pair.a.send(pair.to_b, {}, {.flags = WEFT_FENCE | WEFT_QUIET});
    test.read({.context = &test, .flags = WEFT_FENCE});
    CHECK(pair.a.endpoint.cancel(&test));
    CHECK(pair.a.expect(WEFT_ERR_CANCELED).is(WEFT_LIST));
    pair.b.recv({});
    CHECK(pair.b.expect().is_recv() && test.sides_agree());
    pair.b.expect_idle(1);
    pair.a.expect_idle(1);
    CHECK(holds(at_b, 0));
}

TEST(a_fifth_list_waits_until_the_peer_has_answered_one)
{
    if (Bed::current().has_card())
        skip("a card does a list without its target");
    Pair pair;
    pair.shake_hands();
    Scattered test(pair, Exposed::In::heap, 100, 20);
    pair.b.paused = true;
    std::array<int, 6> contexts{};
    for (int &context : contexts)
        test.read({.context = &context});
    // Only a list that has not left can be canceled.
    CHECK(!pair.a.endpoint.cancel(&contexts[3]) && pair.a.endpoint.cancel(&contexts[4]));
    CHECK(pair.a.expect(WEFT_ERR_CANCELED).context == &contexts[4]);
    pair.b.paused = false;
    pair.a.expect_many(contexts.size() - 1);
    CHECK(test.sides_agree());
}

TEST(a_fence_that_is_posted_at_any_step_of_a_failing_list_fails)
{
    Pair pair;
    pair.shake_hands();
    Scattered test(pair, Exposed::In::heap, 10'000, 1000);
    test.ranges.back().offset = 10'001;
    for (std::size_t step = 0; step < 12; ++step) {
        test.write();
        std::size_t polls = 0;
        poll_until([&] { return polls++ >= step; });
        const bool is_error_read = !pair.a.completions.empty();
        pair.a.send(pair.to_b, {}, {.flags = WEFT_FENCE});
        pair.a.expect(WEFT_ERR_RANGE);
        pair.a.expect(is_error_read ? WEFT_OK : WEFT_ERR_FENCE);
    }
}

TEST(a_list_that_a_peer_is_reading_is_no_unfinished_send_of_its_target)
{
    Pair pair({.shares_worker = true});
    pair.shake_hands();
    Scattered test(pair, Exposed::In::heap, 3'000'000, 100'000);
    test.read();
    std::size_t polls = 0;
    poll_until([&] { return polls++ >= 1; });
    pair.a.paused = true;
    poll_for(std::chrono::milliseconds(2));
    CompletionQueue queue = must(pair.b.worker.value().open_queue());
    CHECK_EQ(weft_endpoint_rebind_sends(pair.b.endpoint.handle(), queue.handle()), WEFT_OK);
    pair.a.paused = false;
    CHECK(pair.a.expect().ok() && test.sides_agree());
    must(test.region.region.close());
    (void)pair.b.close();
}

TEST(a_list_that_is_cut_short_at_any_step_leaves_the_memory_alone_afterwards)
{
    enum class Cut { region_closes, target_drops, initiator_drops };
    for (const Cut cut : {Cut::region_closes, Cut::target_drops, Cut::initiator_drops}) {
        Pair pair;
        for (std::size_t step = 0; step < 12; ++step) {
            pair.shake_hands();
            Scattered test(pair, Exposed::both[step % 6 / 5], 2'500'000, 16'000);
            const bool writes = step % 2 == 0;
            writes ? test.write({.data = 1}) : test.read();
            std::size_t polls = 0;
            poll_until([&] { return polls++ >= step * step / 8; });
            if (cut == Cut::initiator_drops)
                must(pair.a.endpoint.drop_peer(pair.to_b));
            else if (cut == Cut::target_drops)
                must(pair.b.endpoint.drop_peer(pair.to_a));
            must(test.region.region.close());
            const std::vector<std::byte> at_close(test.region.bytes.begin(),
                                                  test.region.bytes.end());

            const bool is_whole = pair.a.next().ok();
            const std::vector<std::byte> at_completion = test.memory;
            if (cut != Cut::region_closes)
                poll_until([&] {
                    return !pair.a.endpoint.path(pair.to_b) && !pair.b.endpoint.path(pair.to_a);
                });
            else
                pair.settle();
            CHECK(std::ranges::equal(at_close, test.region.bytes) && at_completion == test.memory);
            CHECK((!is_whole && pair.b.completions.empty()) || test.sides_agree());
            pair.b.completions.clear();
            pair.a.expect_idle();
            pair.b.expect_idle();
        }
    }
}

TEST(one_write_has_up_to_a_million_entries)
{
    if (Bed::current().has_card())
        skip("a model of a card takes minutes for so many requests");
    Pair pair;
    Exposed region(pair.b, Exposed::In::heap, WEFT_MAX_LIST);
    std::vector<std::byte> memory = payload(WEFT_MAX_LIST, 1);
    std::vector<Range> ranges;
    for (std::uint64_t left = WEFT_MAX_LIST; left > 0; --left)
        ranges.push_back({left - 1, 1});
    post([&] {
        return pair.a.endpoint.write_list({pair.to_b, region.region.key(), ranges},
                                          segments_in(memory, ranges));
    });
    CHECK(pair.a.expect().length == WEFT_MAX_LIST && region.has_only(0, WEFT_MAX_LIST, 1));
}
