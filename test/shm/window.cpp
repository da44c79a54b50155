// SPDX-License-Identifier: BSD-3-Clause
// Remote memory by loads and stores, and taking it back from a peer that is in the middle of one.
#include "conformance/node.hpp"
#include "link/region_table.hpp"
#include "support/eal.hpp"
#include "support/process.hpp"

#include <sys/mman.h>

#include <csignal>
#include <memory>

using namespace weft;
using namespace weft::test;
using namespace std::chrono_literals;

namespace {

constexpr std::size_t megabyte = 1 << 20;
constexpr Key key{1};

bool is_blank(std::span<const std::byte> bytes)
{
    return std::ranges::count(bytes, std::byte{}) == std::ssize(bytes);
}

/// Returns once the writer's copies need no help.
void await_writer(const Process &writer)
{
    poll_until([&] { return writer.has_spoken(); });
    writer.hear();
}

/// A peer's view of one region, which is all of the pool.
struct ListedRegion {
    static constexpr std::uint64_t listed_key = 7;
    static constexpr std::size_t pool_size = 1 << 20;

    ListedRegion()
    {
        entry.name = link::RegionTableLayout::name_of(listed_key);
        entry.bounds = {.base = 0, .length = pool_size, .rights = WEFT_WRITE, .serial = 1};
        window.region_table = listings.get();
        window.pool = must(PeerPool::open(must(create_memory_file("pool", pool_size))));
        window.access_allowed = &access_allowed;
        window.our_hazard = reinterpret_cast<std::atomic<std::uint64_t> *>(page.bytes().data());
    }

    bool can_enter() const { return window.enter(listed_key, 0, pool_size, WEFT_WRITE).start; }

    std::unique_ptr<link::RegionTableLayout> listings = std::make_unique<link::RegionTableLayout>();
    link::RegionTableLayout::Entry &entry =
        listings->entries[link::RegionTableLayout::first_place(listed_key)];
    std::atomic<std::uint32_t> access_allowed = 1;
    Mapping page = must(Mapping::anonymous(1, {}));
    link::PeerRegions window;
};

} // namespace

TEST(pool_memory_is_reached_while_its_owner_does_not_poll_and_other_memory_is_not)
{
    for (const Exposed::In where : Exposed::both) {
        Pair pair;
        pair.shake_hands();
        Exposed target(pair.b, where, 3 * megabyte);
        pair.b.paused = true;
        const Remote at{pair.to_b, target.region.key()};
        const std::vector<std::byte> out = payload(3 * megabyte, 1);
        std::uint64_t word = 0;
        const Status at_once = where == Exposed::In::pool ? WEFT_OK : WEFT_QUEUED;
        CHECK_EQ(pair.a.endpoint.write(at, std::span(out).first(8), {.flags = WEFT_QUIET}).status,
                 at_once);
        CHECK_EQ(
            pair.a.endpoint
                .atomic<std::uint64_t>(at, WEFT_OP_LOAD, {.result = &word}, {.flags = WEFT_QUIET})
                .status,
            at_once);
        CHECK(pair.a.endpoint.write(at, std::span(out)));
        if (where == Exposed::In::heap) {
            poll_for(5ms);
            CHECK(pair.a.completions.empty() && target.is_unchanged());
            pair.b.paused = false;
        }
        pair.a.expect();
        CHECK(target.has_only(0, out.size(), 1) && holds(std::as_bytes(std::span(&word, 1)), 1));
    }
}

TEST(thousands_of_regions_are_all_reached_directly)
{
    Pair pair;
    pair.shake_hands();
    const Buffer memory = must(pair.b.runtime.allocate(8));
    std::vector<Region> regions;
    while (regions.size() < 2000) {
        const Key drawn =
            regions.emplace_back(must(pair.b.endpoint.open_region(memory.bytes()))).key();
        CHECK_EQ(pair.a.endpoint.write({pair.to_b, drawn}, std::span<char>(), {.flags = WEFT_QUIET})
                     .status,
                 WEFT_OK);
    }
}

TEST(a_writer_may_sleep_while_the_ring_has_no_room_for_its_data)
{
    Pair pair({.link = ",ring=32K"});
    Exposed target(pair.b, Exposed::In::pool, 8);
    pair.shake_hands();
    pair.b.paused = true;
    for (std::uint64_t data = 0; data < 1000; ++data)
        CHECK(pair.a.endpoint.write({pair.to_b, target.region.key()}, std::span<char>(),
                                    {.data = data}));
    must(pair.a.endpoint.descriptor());
    poll_until([&] { return pair.a.endpoint.arm(); });
    CHECK(pair.a.completions.empty());
    pair.b.paused = false;
    pair.a.expect_many(1000);
}

TEST(one_poll_copies_only_so_much)
{
    Pair pair;
    Exposed target(pair.b, Exposed::In::pool, megabyte);
    const std::vector<std::byte> out = payload(megabyte, 1);
    pair.shake_hands();
    pair.a.send(pair.to_b, {}, {.flags = WEFT_QUIET});
    for (int count = 0; count < 20; ++count)
        CHECK(pair.a.endpoint.write({pair.to_b, target.region.key()}, std::span(out),
                                    {.flags = count == 0 ? WEFT_FENCE : 0}));
    poll_until([&] { return !pair.a.completions.empty(); });
    CHECK_EQ(pair.a.completions.size(), 1U);
    pair.a.expect_many(20);
}

ROLE(write_until_refused)
{
    Node node(1, {.engine = ",peer_timeout=60s"});
    const Remote at{must(node.runtime.add_peer(arguments.at(0))), key};
    const std::vector<std::byte> out = payload(megabyte, 1);
    for (int count = 0; node.endpoint.write(at, std::span(out)) && node.next().ok(); ++count)
        if (count == 2)
            tell_parent("writing");
}

TEST(closing_is_busy_while_a_stopped_peer_is_inside_and_no_byte_changes_after_it)
{
    enum class Way { region, endpoint, kill };
    for (const Way way : {Way::region, Way::endpoint, Way::kill}) {
        // Nearly all of the writer's time is in the copy, so a few tries stop it there.
        for (int tries = 0, busy = 0; busy == 0; ++tries) {
            CHECK(tries < 50);
            Node node(0, {.shares_worker = true});
            Exposed target(node, Exposed::In::pool, megabyte, {.key = key});
            Process writer("write_until_refused", {node.text()});
            await_writer(writer);
            poll_for(2ms);
            writer.stop();
            node.paused = true;
            const auto close = [&] {
                return way == Way::endpoint ? node.endpoint.close() : target.region.close();
            };
            for (; close().error().status == WEFT_ERR_BUSY; ++busy) {
                CHECK(busy < 10'000);
                if (busy == 0)
                    way == Way::kill ? writer.kill() : writer.resume();
            }
            std::ranges::fill(target.bytes, std::byte{});
            node.paused = way == Way::endpoint;
            if (busy == 0)
                writer.resume();
            poll_until([&] { return writer.has_exited(); });
            CHECK(is_blank(target.bytes));
        }
    }
}

// It adds 1 to an integer and to a wide number, until it is told to stop.
ROLE(add_up)
{
    need_eal();
    Runtime runtime = must(Runtime::attach({"weft_" + arguments.at(1) + "0"}));
    Endpoint endpoint = must(runtime.open_endpoint());
    const Remote at{must(runtime.add_peer(arguments.at(0))), key};
    const std::uint64_t one = 1;
    const long double wide_one = 1;
    std::uint64_t rounds = 0;
    for (; rounds < 100 || !parent_has_spoken(); ++rounds) {
        for (int count = 0; count < 100; ++count)
            CHECK(endpoint.atomic<std::uint64_t>(at, WEFT_OP_SUM, {.operand = &one},
                                                 {.flags = WEFT_QUIET | WEFT_MORE}));
        CHECK(endpoint.atomic<long double>(at + 16, WEFT_OP_SUM, {.operand = &wide_one}));
        Completion done[1];
        CHECK(endpoint.wait(done).front().ok());
        if (rounds == 99)
            tell_parent(must(endpoint.path(at.peer)).driver);
    }
    tell_parent(show(rounds));
}

TEST(atomics_from_a_local_and_a_remote_peer_on_one_word_add_up_exactly)
{
    need_eal();
    Runtime runtime = must(Runtime::attach({"weft_engine0,linger=5ms", "weft_shm0", "weft_udp0"}));
    Endpoint endpoint = must(runtime.open_endpoint({.listen = "127.0.0.1:0"}));
    const Buffer memory = must(runtime.allocate(32));
    struct Sums {
        std::uint64_t narrow;
        long double wide;
    } &sums = *new (memory.bytes().data()) Sums{};
    const Region region = must(endpoint.open_region(memory.bytes(), {.key = key}));

    const std::string address = to_string(endpoint.address());
    Process adders[] = {{"add_up", {address, "shm"}}, {"add_up", {address, "udp"}}};
    const auto hear = [&](const Process &adder) {
        poll_until([&] { return endpoint.poll({}).empty() && adder.has_spoken(); });
        return adder.hear();
    };
    CHECK(hear(adders[0]) == "shm" && hear(adders[1]) == "udp");
    const auto end = std::chrono::steady_clock::now() + 200ms;
    poll_until([&] { return endpoint.poll({}).empty() && std::chrono::steady_clock::now() > end; });
    std::uint64_t rounds = 0;
    for (const Process &adder : adders) {
        adder.tell("stop");
        rounds += std::stoull(hear(adder));
    }
    CHECK_EQ(sums.narrow, 100 * rounds);
    CHECK_EQ(sums.wide, static_cast<long double>(rounds));
}

TEST(a_listing_that_points_outside_the_pool_is_not_followed)
{
    ListedRegion region;
    CHECK(region.can_enter());
    for (const std::uint64_t offset : {1UL, ListedRegion::pool_size + 1, ~0UL}) {
        region.entry.pool_offset = offset;
        CHECK(!region.can_enter());
    }
}

TEST(a_region_that_is_unpublished_just_before_the_hazard_is_set_is_not_accessed)
{
    // The announcement faults, which gives the owner its moment.
    static ListedRegion region;
    struct sigaction unpublish{};
    unpublish.sa_handler = [](int) {
        region.entry.name = 0;
        mprotect(region.page.bytes().data(), 1, PROT_READ | PROT_WRITE);
    };
    struct sigaction usual{};
    sigaction(SIGSEGV, &unpublish, &usual);
    mprotect(region.page.bytes().data(), 1, PROT_READ);
    const bool entered = region.can_enter();
    sigaction(SIGSEGV, &usual, nullptr);
    CHECK(!entered && region.entry.name == 0 && *region.window.our_hazard == 0);
}
