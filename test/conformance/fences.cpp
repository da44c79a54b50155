// SPDX-License-Identifier: BSD-3-Clause
// A fence does not hide the failure of what came before it.
#include "conformance/node.hpp"

using namespace weft;
using namespace weft::test;

namespace {

constexpr std::size_t region_size = 4096;

/// The initiator `a` reads its completions only when the test says so.
struct Fenced {
    explicit Fenced(Exposed::In where = Exposed::In::heap, const NodeOptions &options = {})
        : pair(counting(options), {}), target(pair.b, where, region_size)
    {
        pair.shake_hands();
        pair.a.paused = true;
    }

    static NodeOptions counting(NodeOptions options)
    {
        options.counts = true;
        return options;
    }

    Remote at(std::size_t offset) const { return {pair.to_b, target.region.key(), offset}; }

    void write(std::size_t offset, const AccessOptions &options)
    {
        CHECK(pair.a.endpoint.write(at(offset), std::span(word), options));
    }

    /// Polls without reading, until so many of that counter's operations have failed.
    void await_failures(std::size_t counter, std::uint64_t count)
    {
        poll_until([&] { return pair.a.counters[counter].poll().failed == count; });
    }

    Completion read(Status status)
    {
        Completion done[1];
        poll_until([&] { return !pair.a.endpoint.poll(done).empty(); });
        CHECK_EQ(done[0].status, status);
        return done[0];
    }

    static constexpr std::size_t sends = 0;
    static constexpr std::size_t writes = 3;

    Pair pair;
    Exposed target;
    std::vector<std::byte> word = payload(8, 1);
};

TEST(a_fenced_write_fails_after_an_earlier_failure_and_the_target_is_not_told)
{
    for (const Exposed::In where : Exposed::both) {
        for (const bool has_failed_already : {false, true}) {
            Fenced test(where);
            test.write(0, {.flags = WEFT_QUIET});
            test.write(region_size, {.flags = WEFT_QUIET});
            if (has_failed_already)
                test.await_failures(Fenced::writes, 1);
            test.write(8, {.data = 7, .context = &test, .flags = WEFT_FENCE | WEFT_QUIET});
            test.await_failures(Fenced::writes, 2);

            test.read(WEFT_ERR_RANGE);
            const Completion fenced = test.read(WEFT_ERR_FENCE);
            CHECK(fenced.context == &test && fenced.other() == test.pair.to_b);
            CHECK_CONTAINS(test.pair.a.runtime.explain(fenced), "before its fence failed");
            CHECK(test.target.has_only(0, 8, 1));

            // The errors have been read, so the program knows.
            test.write(0, {.data = 8, .flags = WEFT_FENCE});
            test.read(WEFT_OK);
            CHECK_EQ(test.pair.b.expect().data, 8U);
            CHECK(test.pair.b.completions.empty());
        }
    }
}

TEST(a_failure_stops_fenced_operations_of_every_kind_and_no_others)
{
    Fenced test;
    Endpoint &from = test.pair.a.endpoint;
    std::uint64_t one = 1;
    std::uint64_t fetched = 0;
    test.write(region_size, {});
    CHECK(from.send(test.pair.to_b, std::span(test.word), {.flags = WEFT_FENCE}));
    CHECK(from.read(test.at(0), std::span(&fetched, 1), {.flags = WEFT_FENCE}));
    CHECK(from.atomic<std::uint64_t>(test.at(0), WEFT_OP_SUM, {.operand = &one},
                                     {.flags = WEFT_FENCE}));
    test.write(16, {.flags = WEFT_QUIET});
    test.await_failures(Fenced::writes, 2);
    CHECK(from.send(test.pair.a.add(test.pair.a), std::span(test.word),
                    {.flags = WEFT_FENCE | WEFT_QUIET}));
    poll_until([&] { return from.poll({}), must(from.peek()).has_value(); });

    test.read(WEFT_ERR_RANGE);
    for (const std::uint64_t kind :
         {std::uint64_t{WEFT_SEND}, std::uint64_t{WEFT_READ}, std::uint64_t{WEFT_ATOMIC}})
        CHECK((test.read(WEFT_ERR_FENCE).flags & kind) != 0);
    test.write(16, {.flags = WEFT_FENCE});
    test.read(WEFT_OK);
    CHECK(fetched == 0 && test.target.has_only(16, 8, 1));
    CHECK(!must(test.pair.b.endpoint.peek()));
}

TEST(a_cancelled_operation_fails_the_fences_behind_it_and_none_before_it)
{
    Fenced test;
    Endpoint &from = test.pair.a.endpoint;
    int withdrawn = 0;
    CHECK(from.send(test.pair.to_b, std::span(test.word), {.flags = WEFT_DELIVERED | WEFT_QUIET}));
    test.write(0, {.flags = WEFT_FENCE});
    test.write(8, {.context = &withdrawn});
    test.write(16, {.flags = WEFT_FENCE});
    test.write(24, {.flags = WEFT_FENCE});
    CHECK(from.cancel(&withdrawn));
    test.read(WEFT_ERR_CANCELED);
    Inbox in(8);
    test.pair.b.recv(in.room());
    test.read(WEFT_OK);
    test.read(WEFT_ERR_FENCE);
    test.read(WEFT_ERR_FENCE);
    CHECK(test.target.has_only(0, 8, 1));
}

TEST(a_failure_that_ended_the_connection_fails_a_fence_on_the_next)
{
    Fenced test(Exposed::In::heap, {.engine = ",peer_timeout=100ms"});
    test.pair.b.paused = true;
    CHECK(
        test.pair.a.endpoint.send(test.pair.to_b, std::span(test.word), {.flags = WEFT_DELIVERED}));
    test.await_failures(Fenced::sends, 1);
    test.pair.b.paused = false;
    test.write(0, {.data = 7, .flags = WEFT_FENCE});
    test.read(WEFT_ERR_PEER_GONE);
    test.read(WEFT_ERR_FENCE);
    CHECK(test.target.is_unchanged());
}

} // namespace
