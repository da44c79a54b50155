// SPDX-License-Identifier: BSD-3-Clause
// Long messages, floods and crowds.
#include "conformance/node.hpp"
#include "support/insides.hpp"
#include "support/process.hpp"

#include <weft/rpc.hpp>
#include <weft/telemetry.hpp>

#include <malloc.h>
#include <sys/mman.h>
#include <unistd.h>

#include <map>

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

/// A long buffer that shows the same few MiB again and again.
class Mirrors {
public:
    /// It divides no power of two, so an offset that wraps finds other bytes.
    static constexpr std::size_t period = 3 << 20;

    explicit Mirrors(std::size_t length)
        : bytes_(static_cast<std::byte *>(
                     mmap(nullptr, length + period, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)),
                 length)
    {
        const int file = memfd_create("mirrored", MFD_CLOEXEC);
        CHECK(bytes_.data() != MAP_FAILED && ftruncate(file, period) == 0);
        for (std::size_t at = 0; at < length; at += period)
            map(at, period, MAP_SHARED, file);
        close(file);
    }
    Mirrors(const Mirrors &) = delete;
    Mirrors &operator=(const Mirrors &) = delete;
    ~Mirrors() { munmap(bytes_.data(), bytes_.size() + period); }

    std::span<std::byte> bytes() const { return bytes_; }
    void set_apart(std::size_t at, std::size_t length) const
    {
        map(at, length, MAP_PRIVATE | MAP_ANONYMOUS, -1);
    }

private:
    void map(std::size_t at, std::size_t length, int flags, int file) const
    {
        CHECK(mmap(bytes_.data() + at, length, PROT_READ | PROT_WRITE,
                   flags | MAP_FIXED | MAP_POPULATE, file, 0) != MAP_FAILED);
    }

    std::span<std::byte> bytes_;
};

} // namespace

TEST(a_message_beyond_4_gib_arrives_whole)
{
    if (Bed::current().is_lossy())
        skip("simulating three million packets takes minutes");
    constexpr std::size_t gibibyte = std::size_t{1} << 30;
    constexpr std::size_t length = 5 * gibibyte + 3;
    const Mirrors out(length);
    const Mirrors in(length);
    fill(out.bytes().first(Mirrors::period), 1);
    // These get memory of their own: the start, the end, and what lies astride 2 and 4 GiB.
    constexpr std::size_t sample = 1 << 20;
    const std::size_t samples[] = {0, 2 * gibibyte - sample / 2, 4 * gibibyte - sample / 2,
                                   5 * gibibyte - sample / 2};
    for (const std::size_t at : samples)
        in.set_apart(at, sample);
    constexpr std::size_t cut = 4 * gibibyte + 1;
    const Segment parts[] = {{in.bytes().data(), cut}, {in.bytes().data() + cut, length - cut}};

    Pair pair;
    CHECK(pair.b.endpoint.recv(std::span(parts)));
    CHECK(pair.a.endpoint.send(pair.to_b, out.bytes()));
    // Under sanitizers on a busy host, it may take more than the usual minute.
    for (int tenths = 0; tenths < 2500 && pair.b.completions.empty(); ++tenths) {
        poll_for(100ms);
        CHECK(blocks_in_use(pair.a.endpoint.handle()) + blocks_in_use(pair.b.endpoint.handle()) <
              16);
    }
    CHECK_EQ(pair.b.expect().length, length);
    CHECK_EQ(pair.a.expect().length, length);
    for (const std::size_t at : samples) {
        const std::size_t size = std::min(sample, length - at);
        CHECK(std::ranges::equal(in.bytes().subspan(at, size), out.bytes().subspan(at, size)));
    }
    CHECK(holds(in.bytes().subspan(Mirrors::period, Mirrors::period), 1));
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

TEST(an_endpoint_has_up_to_a_million_calls_pending)
{
    constexpr std::size_t most_for_one_peer = 65'536;
    Node client(1, {.engine = ",connect_timeout=60s"});
    Crowd servers(client, 20);
    servers.node.paused = true;
    Peer server{};
    const auto offer = [&] {
        return call(client.endpoint, server, std::span<char>(), std::span<char>());
    };
    std::size_t pending = 0;
    for (const Endpoint &member : servers.members) {
        server = must(client.runtime.add_peer(member.address()));
        const std::size_t before = pending;
        while (pending <= WEFT_MAX_CALLS && offer())
            ++pending;
        CHECK(offer().again() && pending - before <= most_for_one_peer);
    }
    CHECK_EQ(pending, std::size_t{WEFT_MAX_CALLS});
    std::map<std::string, std::string> limits;
    for (const Row &row : must(Report::of(client.endpoint, WEFT_TOPIC_WAITS))) {
        limits[std::string(row.text("what"))] = row.text("limit");
        CHECK(row.text("what") != "held calls" || row.value("count") == pending);
    }
    CHECK(limits.contains("held calls") && limits["new calls"] == "1048576 calls for an endpoint");

    CHECK(client.endpoint.cancel(nullptr));
    CHECK(offer() && offer().again());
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
