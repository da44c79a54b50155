// SPDX-License-Identifier: BSD-3-Clause
#include "conformance/node.hpp"

#include "support/insides.hpp"

#include <weft/telemetry.hpp>

namespace weft::test {
namespace {

using namespace std::chrono_literals;

constexpr std::uint64_t marker = 0x5e771e'0000'0000;

std::vector<Node *> nodes;

void poll_all()
{
    for (Node *node : nodes)
        if (!node->paused)
            node->poll();
}

Runtime attach(int host, const NodeOptions &options)
{
    // Most tests just drop their nodes, and a peer that is no longer polled would hold that up.
    const bool has_linger = options.engine.find("linger") != std::string::npos;
    const std::string engine = options.engine + (has_linger ? "" : ",linger=5ms");
    Bed &bed = Bed::current();
    std::vector<std::string> devices = options.devices;
    devices.push_back("weft_engine0" + engine);
    Runtime runtime = options.devices.empty() ? bed.attach(host, engine, options.link)
                                              : must(Runtime::attach(devices));
    must(runtime.set_job_key(options.job_key));
    return runtime;
}

Endpoint open_endpoint(Node &node, int host, const NodeOptions &options)
{
    EndpointOptions chosen = options.endpoint;
    const std::string listen = Bed::current().ip(host) + ":" + options.port;
    if (options.shares_worker || options.counts)
        chosen.worker = &node.worker.emplace(must(node.runtime.open_worker({.listen = listen})));
    else
        chosen.listen = listen;
    if (options.counts) {
        const auto next = [&] {
            return &node.counters.emplace_back(must(chosen.worker->open_counter()));
        };
        chosen.counters = {next(), next(), next(), next(), next(), next()};
    }
    return must(node.runtime.open_endpoint(chosen));
}

constexpr std::size_t guard = 64;

std::span<std::byte> allocate(Node &owner, Exposed::In where, std::size_t length,
                              decltype(Exposed::memory) &memory)
{
    const std::span<std::byte> all =
        where == Exposed::In::pool
            ? memory.emplace<Buffer>(must(owner.runtime.allocate(length + guard))).bytes()
            : memory.emplace<std::vector<std::byte>>(length + guard);
    fill(all, 0);
    return all.first(length);
}

} // namespace

Sent sent_by(Endpoint &endpoint)
{
    const Report report = must(Report::of(endpoint, WEFT_TOPIC_WORKERS));
    const Row &row = report[0];
    return {row.value("sent_eager"), row.value("sent_segmented"), row.value("sent_read"),
            row.value("sent_granted")};
}

Exposed::Exposed(Node &owner, In where, std::size_t length, const RegionOptions &options)
    : bytes(allocate(owner, where, length, memory)),
      region(must(owner.endpoint.open_region(bytes, options)))
{
}

bool Exposed::has_only(std::size_t offset, std::size_t length, std::uint64_t id) const
{
    std::vector<std::byte> expected = payload(bytes.size() + guard, 0);
    fill(std::span(expected).subspan(offset, length), id);
    return std::memcmp(expected.data(), bytes.data(), expected.size()) == 0;
}

Node::Node(int host, const NodeOptions &options)
    : runtime(attach(host, options)), endpoint(open_endpoint(*this, host, options)),
      address(endpoint.address())
{
    nodes.push_back(this);
}

Node::~Node() { std::erase(nodes, this); }

void Node::send(Peer to, std::span<const std::byte> message, const SendOptions &options)
{
    post([&] { return endpoint.send(to, message, options); });
}

void Node::recv(std::span<std::byte> room, const RecvOptions &options)
{
    post([&] { return endpoint.recv(room, options); });
}

void Node::poll()
{
    Completion burst[64];
    for (const Completion &completion : endpoint.poll(burst))
        completions.push_back(completion);
}

Completion Node::next(std::source_location where)
{
    poll_until([this] { return !completions.empty(); }, where);
    const Completion first = completions.front();
    completions.pop_front();
    return first;
}

Completion Node::expect(Status status, std::source_location where)
{
    const Completion completion = next(where);
    require(completion.status == status,
            completion.status == status ? "" : runtime.explain(completion), where);
    return completion;
}

void Node::expect_many(std::size_t count, std::source_location where)
{
    for (; count > 0; --count)
        expect(WEFT_OK, where);
}

void Node::expect_idle(std::size_t regions, std::source_location where)
{
    poll_until([&] { return blocks_in_use(endpoint.handle()) == regions; }, where);
    require(completions.empty(), "a completion is left over", where);
}

Result<> Node::close()
{
    paused = true;
    Result<> closed;
    Bed::current().wait_beside([&] { closed = endpoint.close(); }, [] { poll_all(); });
    return closed;
}

void poll_until(const std::function<bool()> &condition, std::source_location where)
{
    if (condition())
        return;
    Bed &bed = Bed::current();
    const auto deadline = bed.now() + 60s;
    do {
        if (bed.now() > deadline)
            require(false, "nothing happened for a minute", where);
        poll_all();
        bed.between_polls();
    } while (!condition());
}

void poll_for(std::chrono::milliseconds duration)
{
    const auto end = Bed::current().now() + duration;
    poll_until([end] { return Bed::current().now() >= end; });
}

void post(const std::function<Posted()> &attempt, std::source_location where)
{
    Posted posted{WEFT_AGAIN};
    poll_until([&] { return !(posted = attempt()).again(); }, where);
    require(bool(posted), posted ? "" : posted.error().message, where);
}

void Pair::shake_hands()
{
    settle();
    a.recv({}, {.tag = marker});
    b.send(to_a, {}, {.tag = marker, .flags = WEFT_QUIET});
    a.expect();
}

void Pair::settle()
{
    int token = 0;
    b.recv({}, {.tag = marker, .context = &token});
    a.send(to_b, {}, {.tag = marker, .flags = WEFT_QUIET});
    poll_until([&] {
        return std::erase_if(b.completions,
                             [&](const Completion &done) { return done.context == &token; }) != 0;
    });
}

} // namespace weft::test
