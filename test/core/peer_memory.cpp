// SPDX-License-Identifier: BSD-3-Clause
// What a peer costs in memory. The peers are in another process.
#include "conformance/processes.hpp"

#include <weft/lcores.hpp>

#include <malloc.h>
#include <sys/resource.h>

using namespace weft;
using namespace weft::test;
using namespace std::chrono_literals;

namespace {

constexpr std::size_t warm_peers = 16;
/// Each sends and receives this many messages of 8,000 bytes, which is more than a ring holds.
constexpr std::size_t bursts = 40;

void need_plain_heap()
{
    if (is_sanitized())
        skip("a sanitizer adds memory of its own");
}

/// The memory that this process has touched, without what malloc only keeps for later.
std::size_t footprint()
{
    malloc_trim(0);
    return resident_bytes();
}

void allow_many_descriptors()
{
    rlimit limit{};
    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
}

void exchange(Endpoint &endpoint, Peer peer)
{
    const std::vector<std::byte> out = payload(8000, 1);
    for (std::size_t count = 0; count < bursts; ++count) {
        Inbox in(out.size());
        CHECK(endpoint.recv(in.room(), {.from = peer}) && endpoint.send(peer, std::span(out)));
        for (Completion done[2]; Completion & one : done)
            CHECK(endpoint.wait({&one, 1}, 1min).size() == 1 && one.ok());
        CHECK(in.has(out.size(), 1));
    }
}

/// What each of so many peers that have been busy adds, once that is steady and below `limit`.
/// They then become busy again.
std::size_t cost_of_idle_peer(const std::string &link, std::size_t peers, std::size_t limit)
{
    need_plain_heap();
    allow_many_descriptors();
    Bed::current();
    Runtime runtime = must(Runtime::attach({link}));
    Endpoint endpoint = must(runtime.open_endpoint({.listen = "127.0.0.1:0"}));
    const Process crowd("peers_that_fall_idle", {link, to_string(endpoint.address())});
    std::vector<Peer> met;
    met.reserve(warm_peers + peers);
    const auto meet = [&](std::size_t count) {
        for (; count > 0; --count) {
            crowd.tell("one more");
            exchange(endpoint, met.emplace_back(must(runtime.add_peer(crowd.hear()))));
        }
    };
    // The first bring in the code and the worker's pools. Their rings shrink before the count
    // starts.
    meet(warm_peers);
    if (link == "weft_shm0")
        endpoint.wait({}, 1500ms);
    const std::size_t before = footprint();
    meet(peers);

    const auto cost = [&] { return (std::max(footprint(), before) - before) / peers; };
    std::size_t last = 0;
    for (int looks = 0; looks < 100 && (last != cost() || last >= limit); ++looks) {
        last = cost();
        endpoint.wait({}, 300ms);
    }
    std::printf(" %zu bytes ", last);
    crowd.tell("again");
    for (const Peer peer : met)
        exchange(endpoint, peer);
    return last;
}

} // namespace

ROLE(peers_that_fall_idle)
{
    allow_many_descriptors();
    Bed::current();
    Runtime runtime = must(Runtime::attach({arguments.at(0)}));
    Worker worker = must(runtime.open_worker({.listen = "127.0.0.1:0", .flags = WEFT_BACKGROUND}));
    const Peer parent = must(runtime.add_peer(arguments.at(1)));
    std::deque<Endpoint> endpoints;
    while (hear_parent() == "one more") {
        endpoints.push_back(must(runtime.open_endpoint({.worker = &worker})));
        tell_parent(to_string(endpoints.back().address()));
        exchange(endpoints.back(), parent);
    }
    for (Endpoint &endpoint : endpoints)
        exchange(endpoint, parent);
    hear_parent();
}

TEST(a_peer_that_was_added_and_never_used_costs_under_256_bytes)
{
    need_plain_heap();
    constexpr std::size_t peers = 100'000;
    Node node(0);
    std::vector<weft_address> addresses;
    addresses.reserve(peers);
    const weft_address first = must(parse_address("127.0.0.1:1"));
    for (std::size_t index = 0; index < peers; ++index)
        addresses.push_back(
            must(sibling(first, index / 100, static_cast<std::uint32_t>(index % 100))));
    std::vector<Peer> handles(peers);
    const std::size_t before = footprint();
    for (std::size_t index = 0; index < peers; ++index)
        handles[index] = must(node.runtime.add_peer(addresses[index]));
    // The endpoint's table of routes reaches as far as the newest peer that it uses.
    node.send(node.add(node), {});
    const std::size_t cost = (footprint() - before) / peers;
    std::printf(" %zu bytes ", cost);
    CHECK(cost < 256);
    for (std::size_t index = 0; index < peers; ++index) {
        CHECK(must(node.runtime.add_peer(addresses[index])) == handles[index]);
        CHECK(std::ranges::equal(must(node.runtime.address_of(handles[index])).bytes,
                                 addresses[index].bytes));
        must(node.runtime.remove_peer(handles[index]));
    }
}

TEST(an_idle_peer_over_udp_costs_under_8_kb)
{
    CHECK(cost_of_idle_peer("weft_udp0", 256, 4096) < 8000);
}

TEST(an_idle_local_peer_costs_under_64_kib_even_if_it_has_filled_its_rings)
{
    CHECK(cost_of_idle_peer("weft_shm0", 64, 64 << 10) < 64 << 10);
}
