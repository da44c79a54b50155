// SPDX-License-Identifier: BSD-3-Clause
// The largest sizes, and what happens past them.
#include "conformance/node.hpp"
#include "support/process.hpp"

#include <sys/resource.h>

using namespace weft;
using namespace weft::test;
using namespace std::chrono_literals;

TEST(past_a_million_announcements_the_sender_waits_and_others_go_on)
{
    Pair pair({.link = ",rendezvous=0"});
    pair.shake_hands();
    std::uint64_t accepted = 0;
    int refusals = 0;
    poll_until([&] {
        for (++refusals; pair.a.endpoint.send(pair.to_b, std::span<char>(),
                                              {.tag = accepted, .flags = WEFT_QUIET});
             refusals = 0)
            ++accepted;
        return refusals > 1000 || accepted > 1'200'000;
    });
    CHECK(accepted > 1 << 20 && accepted < 1'200'000);

    Node other(0, {.link = ",rendezvous=0"});
    for (int round = 0; round < 500; ++round) {
        other.send(other.add(pair.b), {}, {.tag = ~0ULL, .flags = WEFT_QUIET});
        pair.b.recv({}, {.from = pair.b.add(other), .tag = ~0ULL, .ignore = 0});
        pair.b.expect();
    }

    std::uint64_t wrong = 0;
    for (std::uint64_t tag = 0; tag < accepted; ++tag) {
        wrong += !pair.b.endpoint.recv(std::span<char>(), {.ignore = ~0ULL});
        wrong += pair.b.next().tag != tag;
    }
    CHECK_EQ(wrong, 0U);
}

ROLE(run_out_of_descriptors)
{
    Pair pair;
    const std::vector<std::byte> out = payload(100, 1);
    Inbox in(100);
    pair.a.send(pair.to_b, out);
    pair.b.recv(in.room());

    // At each number that is too few, the caller waits and its message is kept.
    rlimit limit{};
    getrlimit(RLIMIT_NOFILE, &limit);
    const rlim_t plenty = limit.rlim_cur;
    pair.a.paused = true;
    for (limit.rlim_cur = 3; pair.b.completions.empty(); ++limit.rlim_cur) {
        CHECK(limit.rlim_cur < plenty && setrlimit(RLIMIT_NOFILE, &limit) == 0);
        if (limit.rlim_cur < 10)
            CHECK_CONTAINS(must_fail(pair.a.runtime.open_endpoint(), WEFT_ERR_RESOURCE),
                           "ulimit -n");
        poll_for(3ms);
    }
    limit.rlim_cur = plenty;
    setrlimit(RLIMIT_NOFILE, &limit);
    CHECK(pair.b.expect().ok() && in.has(100, 1));
}

TEST(a_lack_of_descriptors_is_named_and_loses_nothing) { Process("run_out_of_descriptors").join(); }
