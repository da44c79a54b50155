// SPDX-License-Identifier: BSD-3-Clause
// Endpoints for tests. All nodes of a process are polled together, from one thread.
#pragma once

#include "conformance/bed.hpp"
#include "support/payload.hpp"
#include "support/test.hpp"

#include <deque>
#include <functional>
#include <variant>

namespace weft::test {

struct NodeOptions {
    std::string engine = {}; ///< Devargs, such as ",budget=1M".
    std::string link = {};
    std::string port = "0";
    std::string job_key = {};
    EndpointOptions endpoint = {}; ///< The node sets its address, worker and counters.
    bool shares_worker = false;    ///< Its worker is opened by itself, and takes further endpoints.
    bool counts = false;           ///< That, and it has all six counters.
    std::vector<std::string> devices = {}; ///< In place of the bed's link.
};

class Node {
public:
    explicit Node(int host, const NodeOptions &options = {});
    Node(const Node &) = delete;
    Node &operator=(const Node &) = delete;
    ~Node();

    Peer add(const Node &other) { return must(runtime.add_peer(other.address)); }
    std::string text() const { return to_string(address); }
    std::string port() const { return text().substr(text().rfind(':') + 1); }

    /// Posts, polling all nodes for as long as it is told to try again. It must be accepted.
    void send(Peer to, std::span<const std::byte> message, const SendOptions &options = {});
    void recv(std::span<std::byte> room, const RecvOptions &options = {});

    void poll();

    /// Polls all nodes until this one has a completion, and takes it.
    Completion next(std::source_location where = std::source_location::current());
    /// The same, and requires it to have this status.
    Completion expect(Status status = WEFT_OK,
                      std::source_location where = std::source_location::current());
    /// Takes this many successful completions.
    void expect_many(std::size_t count,
                     std::source_location where = std::source_location::current());

    /// Closes the endpoint while the other nodes go on polling, where the bed lets them.
    Result<> close();

    /// Polls until the worker holds no record but those of so many regions, and nothing is unread.
    void expect_idle(std::size_t regions = 0,
                     std::source_location where = std::source_location::current());

    Runtime runtime;
    std::optional<Worker> worker;
    std::deque<Counter> counters; ///< In the order of Counters.
    Endpoint endpoint;
    weft_address address;
    std::deque<Completion> completions;
    bool paused = false; ///< Left out when all nodes are polled.
};

/// The messages that an endpoint's worker has sent, by protocol.
struct Sent {
    std::uint64_t eager;
    std::uint64_t segmented;
    std::uint64_t read;
    std::uint64_t granted;
};
Sent sent_by(Endpoint &endpoint);

/// Polls all nodes until the condition holds. Fails the test if it does not in a minute.
void poll_until(const std::function<bool()> &condition,
                std::source_location where = std::source_location::current());
void poll_for(std::chrono::milliseconds duration);

/// Polls all nodes, and retries a post until it is accepted.
void post(const std::function<Posted()> &attempt,
          std::source_location where = std::source_location::current());

/// Two nodes that know each other, and have not talked yet.
struct Pair {
    explicit Pair(const NodeOptions &options = {}) : Pair(options, options) {}
    Pair(const NodeOptions &of_a, const NodeOptions &of_b) : a(0, of_a), b(1, of_b) {}

    /// Sends a message each way, so that both are connected.
    void shake_hands();

    /// Returns once all that `a` has sent to `b` so far has come there.
    void settle();

    Node a;
    Node b;
    Peer to_b = a.add(b);
    Peer to_a = b.add(a);
};

/// Memory that a node exposes. Only that of the shared pool can be reached without its help.
struct Exposed {
    enum class In { heap, pool };
    static constexpr In both[] = {In::heap, In::pool};

    /// It holds payload 0, and so does a guard zone behind it.
    Exposed(Node &owner, In where, std::size_t length, const RegionOptions &options = {});

    /// Whether only `length` bytes at `offset` have changed, to those of that payload.
    bool has_only(std::size_t offset, std::size_t length, std::uint64_t id) const;
    bool is_unchanged() const { return has_only(0, 0, 0); }

    std::variant<std::vector<std::byte>, Buffer> memory;
    std::span<std::byte> bytes;
    Region region;
};

/// Thresholds that put the sizes below in three different protocols, on every link.
inline const NodeOptions small_thresholds = {.link = ",eager=256,rendezvous=16K"};
inline constexpr std::size_t size_of_each_protocol[] = {100, 12'000, 1 << 20};

} // namespace weft::test
