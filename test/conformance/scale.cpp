// SPDX-License-Identifier: BSD-3-Clause
// Long messages, floods and crowds.
#include "conformance/node.hpp"
#include "support/insides.hpp"
#include "support/process.hpp"

#include <malloc.h>

#include <memory>

using namespace weft;
using namespace weft::test;
using namespace std::chrono_literals;

namespace {

/// Further endpoints on one node's worker, which is polled with that node.
struct Crowd {
    Crowd(const Node &server, std::size_t count, NodeOptions options = {})
        : node(0, (options.shares_worker = true, options)), to_server(node.add(server))
    {
        Worker *worker = node.worker ? &*node.worker : nullptr;
        while (members.size() < count)
            members.push_back(must(node.runtime.open_endpoint({.worker = worker})));
    }

    Node node;
    Peer to_server;
    std::vector<Endpoint> members;
};

} // namespace

TEST(a_message_beyond_4_gib_arrives_whole)
{
    if (Bed::current().is_lossy())
        skip("simulating three million packets takes minutes");
    // Both sides use one piece of memory many times over, so that it takes 1 GiB and not 8.
    constexpr std::size_t piece = (std::size_t{512} << 20) + 1;
    const auto out = std::make_unique_for_overwrite<std::byte[]>(piece + WEFT_MAX_SEGMENTS);
    const auto in = std::make_unique_for_overwrite<std::byte[]>(piece + (1 << 20));
    fill({out.get(), piece + WEFT_MAX_SEGMENTS}, 1);
    std::vector<Segment> from(WEFT_MAX_SEGMENTS);
    for (std::size_t at = 0; at < WEFT_MAX_SEGMENTS; ++at)
        from[at] = {out.get() + at, piece};
    // The last MiB lies astride 4 GiB, and gets a place of its own.
    std::vector<Segment> to(WEFT_MAX_SEGMENTS - 1, {in.get(), piece});
    to.push_back({in.get() + (1 << 20), piece});

    Pair pair;
    const std::span<std::byte> tail(in.get() + piece, 1 << 20);
    std::ranges::fill(tail, std::byte{});
    CHECK(pair.b.endpoint.recv(std::span(to)));
    CHECK(pair.a.endpoint.send(pair.to_b, std::span(from)));
    // Under sanitizers on a busy host, it may take more than the usual minute.
    for (int tenths = 0; tenths < 2000 && pair.b.completions.empty(); ++tenths)
        poll_for(100ms);
    CHECK_EQ(pair.b.expect().length, WEFT_MAX_SEGMENTS * piece);
    CHECK_EQ(pair.a.expect().length, WEFT_MAX_SEGMENTS * piece);
    CHECK(std::ranges::equal(
        tail, std::span(out.get() + WEFT_MAX_SEGMENTS - 1, piece).last(tail.size())));
}

TEST(a_flood_from_many_senders_stays_within_the_budget_and_starves_none)
{
    constexpr std::size_t senders = 8;
    constexpr std::size_t size = 3000;
    constexpr std::uint64_t each = 2000;
    constexpr std::size_t budget = 1 << 20;
    Node receiver(1, {.engine = ",budget=1M"});
    Crowd crowd(receiver, senders);
    const std::vector<std::byte> out = payload(size, 1);
    for (std::uint64_t tag = 0; tag < each; ++tag)
        for (std::uint64_t from = 0; from < senders; ++from)
            post([&] {
                return crowd.members[from].send(crowd.to_server, std::span(out),
                                                {.tag = from << 32 | tag, .flags = WEFT_QUIET});
            });

    // Each sender's last message is received first. A waiting one has a record, and maybe chunks.
    constexpr std::size_t most_chunks = (budget + senders * (128 << 10)) / 512;
    for (const std::uint64_t tag : {each - 1, std::uint64_t{0}, each / 2}) {
        for (std::uint64_t from = 0; from < senders; ++from) {
            Inbox in(size);
            receiver.recv(in.room(), {.tag = from << 32 | tag});
            CHECK(receiver.expect().length == size && in.has(size, 1));
            CHECK(blocks_in_use(receiver.endpoint.handle()) <= senders * each + most_chunks);
        }
    }
}

TEST(ten_thousand_clients_come_and_go_and_leave_nothing_behind)
{
    constexpr std::size_t at_once = 100;
    Node server(1, {.endpoint = {.flags = WEFT_PEER_EVENT}});
    const auto serve = [&](std::size_t clients) {
        for (; clients > 0; clients -= at_once) {
            Crowd crowd(server, at_once, {.engine = ",linger=30s"});
            for (Endpoint &client : crowd.members) {
                CHECK(client.send(crowd.to_server, std::span<char>(), {.flags = WEFT_QUIET}));
                server.recv({});
            }
            server.expect_many(at_once);
            crowd.node.paused = true;
            Bed::current().wait_beside([&] { crowd.members.clear(); }, [&] { server.poll(); });
            crowd.node.paused = false;
            for (std::size_t left = at_once; left > 0; --left)
                CHECK(server.expect(WEFT_ERR_PEER_GONE).is(WEFT_PEER_EVENT));
            poll_for(1ms);
        }
        // A queue pair outlasts its peer until the card has given its buffers back.
        poll_for(Bed::current().has_card() ? 500ms : 0ms);
        server.expect_idle();
    };
    // The table keeps the names of the last thousand that have gone.
    serve(1500);
    const std::size_t descriptors = open_descriptors();
    const std::size_t heap = mallinfo2().uordblks;
    serve(8500);
    CHECK(open_descriptors() <= descriptors);
    CHECK(mallinfo2().uordblks < heap + 8500 * std::size_t{32});
}
