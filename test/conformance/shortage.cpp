// SPDX-License-Identifier: BSD-3-Clause
// A receiver that the host refuses more memory.
#include "conformance/processes.hpp"
#include "support/output.hpp"

#include <weft/telemetry.hpp>

#include <sys/resource.h>
#include <unistd.h>

#include <fstream>

using namespace weft;
using namespace weft::test;
using namespace std::chrono_literals;

namespace {

constexpr std::uint64_t count = 4000;
constexpr std::uint64_t late_tag = count;
const NodeOptions sizes = {.link = ",eager=2K,rendezvous=32K"};

/// Eager and segmented in turn, and 32 MB in all.
std::size_t flood_size(std::uint64_t id) { return id % 2 == 0 ? 1000 : 15'000; }

void leave_address_space(std::size_t bytes)
{
    std::size_t pages = 0;
    CHECK(std::ifstream("/proc/self/statm") >> pages);
    rlimit limit{};
    getrlimit(RLIMIT_AS, &limit);
    limit.rlim_cur = pages * static_cast<std::size_t>(getpagesize()) + bytes;
    CHECK(setrlimit(RLIMIT_AS, &limit) == 0);
}

bool makes_senders_wait(Node &node)
{
    const Report waits = must(Report::of(node.endpoint, WEFT_TOPIC_WAITS));
    return std::ranges::any_of(waits, [](const Row &row) {
        return row.text("what") == "the peers' sends" &&
               row.text("limit").find("ulimit -v") != std::string::npos;
    });
}

ROLE(receive_with_little_memory)
{
    Node node(1, sizes);
    const Peer parent = meet_parent(node);
    Inbox in(15'000);
    node.recv({}, {.tag = late_tag});
    node.expect();
    // The heap keeps this, for the test's own needs.
    std::vector<std::vector<char>>(64, std::vector<char>(1 << 14)).clear();
    const std::string log = output_of([&] {
        leave_address_space(6 << 20);
        tell_parent("limited");
        poll_until([&] { return makes_senders_wait(node); });
        poll_until(parent_has_spoken);
    });
    CHECK_CONTAINS(log, "senders have to wait");
    for (std::uint64_t id = 0; id < count; ++id) {
        node.recv(in.room(), {.from = parent, .ignore = ~0ULL});
        const Completion done = node.expect();
        CHECK(done.tag == id && done.length == flood_size(id) && holds(done.bytes(), id));
    }
    CHECK(!makes_senders_wait(node));
    tell_parent("all there");
    poll_for(60s);
}

ROLE(accept_with_no_memory)
{
    Node node(1, {.engine = ",connect_timeout=100ms"});
    meet_parent(node);
    Inbox in(100);
    node.recv(in.room());
    std::vector<std::vector<char>>(64, std::vector<char>(1 << 14)).clear();
    rlimit usual{};
    getrlimit(RLIMIT_AS, &usual);
    output_of([&] {
        leave_address_space(0);
        tell_parent("limited");
        poll_until(parent_has_spoken);
        poll_for(400ms);
        CHECK(setrlimit(RLIMIT_AS, &usual) == 0);
    });
    CHECK(node.expect().length == 100 && in.has(100, 1));
    tell_parent("it is there");
    poll_for(60s);
}

TEST(a_connecting_peer_waits_with_its_message_until_the_receiver_has_memory_for_it)
{
    need_processes();
    if (is_sanitized())
        skip("a sanitizer cannot run under a limit on address space");
    Node node(0);
    Process receiver("accept_with_no_memory");
    const Peer peer = meet(node, receiver);
    receiver.hear();
    const std::vector<std::byte> out = payload(100, 1);
    node.send(peer, out);
    receiver.tell("sent");
    // Setting a card's queues up cannot wait for memory. The send has not completed then, and
    // fails.
    const Completion sent = node.next();
    if (!sent.ok() && Bed::current().has_card())
        return;
    CHECK(sent.ok());
    poll_until([&] { return receiver.has_spoken(); });
    CHECK_EQ(receiver.hear(), "it is there");
}

TEST(a_receiver_that_is_short_of_memory_holds_its_sender_back_and_loses_nothing)
{
    need_processes();
    if (is_sanitized())
        skip("a sanitizer cannot run under a limit on address space");
    Node node(0, sizes);
    Process receiver("receive_with_little_memory");
    const Peer peer = meet(node, receiver);
    node.send(peer, {}, {.tag = late_tag, .flags = WEFT_QUIET});
    poll_until([&] { return receiver.has_spoken(); });
    receiver.hear();

    std::deque<std::vector<std::byte>> out;
    for (std::uint64_t id = 0; id < count; ++id)
        node.send(peer, out.emplace_back(payload(flood_size(id), id)), {.tag = id});
    poll_for(200ms);
    CHECK(node.completions.size() < count);
    receiver.tell("receive");
    node.expect_many(count);
    poll_until([&] { return receiver.has_spoken(); });
    CHECK_EQ(receiver.hear(), "all there");
}

} // namespace
