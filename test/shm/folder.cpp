// SPDX-License-Identifier: BSD-3-Clause
// Who is who, among workers of several network namespaces that share a folder.
#include "conformance/node.hpp"
#include "runtime/descriptor.hpp"
#include "runtime/unwinding.hpp"
#include "shm/hello.hpp"

#include <fcntl.h>
#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>

using namespace weft;
using namespace weft::test;
using namespace std::chrono_literals;

namespace {

struct Volume {
    Volume() { CHECK(mkdtemp(path.data())); }
    ~Volume() { std::filesystem::remove_all(path); }

    std::string device() const { return "weft_shm0,dir=" + path; }
    std::ptrdiff_t files() const
    {
        return std::distance(std::filesystem::directory_iterator(path), {});
    }

    std::string path = std::filesystem::temp_directory_path() / "weft-test-XXXXXX";
};

/// Moves this thread to a new network namespace, where it has those IPs.
void enter_namespace(const std::vector<std::string> &ips)
{
    if (unshare(CLONE_NEWNET) != 0)
        skip("making a network namespace needs root");
    std::string script = "PATH=$PATH:/usr/sbin:/sbin; ip link set lo up";
    for (const std::string &ip : ips)
        script += " && ip address add " + ip + " dev lo";
    CHECK(std::system(script.c_str()) == 0);
}

/// A node on port 7400 of a namespace of its own. The folder's sockets work from any namespace, so
/// it can be polled from ours.
std::unique_ptr<Node> pod(const Volume &volume, const std::vector<std::string> &ips = {},
                          const std::vector<std::string> &more_devices = {})
{
    Bed::current();
    const Descriptor home =
        Descriptor::open(open, "/proc/thread-self/ns/net", O_RDONLY | O_CLOEXEC);
    const ScopeGuard leave([&] { setns(home.get(), CLONE_NEWNET); });
    enter_namespace(ips);
    NodeOptions options;
    options.devices = more_devices;
    options.devices.push_back(volume.device());
    auto node = std::make_unique<Node>(0, options);
    node->endpoint = must(node->runtime.open_endpoint({.listen = "0.0.0.0:7400"}));
    node->address = node->endpoint.address();
    return node;
}

Peer named(Node &node, const std::string &text) { return must(node.runtime.add_peer(text)); }

void send_payload(Node &from, Peer to, std::uint64_t id)
{
    from.send(to, payload(100, id), {.flags = WEFT_INJECT | WEFT_QUIET});
}

/// Returns the sender.
Peer expect_payload(Node &node, std::uint64_t id, const RecvOptions &options = {})
{
    Inbox in(100);
    node.recv(in.room(), options);
    const Peer sender = node.expect().other();
    CHECK(in.has(100, id));
    return sender;
}

Peer pass(Node &from, Peer to, Node &receiver, std::uint64_t id)
{
    send_payload(from, to, id);
    const Peer sender = expect_payload(receiver, id);
    CHECK_EQ(std::string(must(from.endpoint.path(to)).driver), "shm");
    return sender;
}

} // namespace

TEST(pods_with_the_same_ip_and_port_are_told_apart)
{
    for (const std::vector<std::string> &ips : {std::vector<std::string>{}, {"198.51.100.1"}}) {
        for (const std::vector<std::string> &more : {std::vector<std::string>{}, {"weft_udp0"}}) {
            const Volume volume;
            const std::array pods = {pod(volume, ips, more), pod(volume, ips, more),
                                     pod(volume, ips, more)};
            Node &hub = *pods[0];
            const Peer dialled = hub.add(*pods[1]);
            CHECK_EQ(pass(hub, dialled, *pods[1], 1), pods[1]->add(hub));
            const Peer caller = pass(*pods[2], pods[2]->add(hub), hub, 2);
            CHECK(caller != dialled && caller == hub.add(*pods[2]));
            for (const Peer peer : {dialled, caller})
                CHECK_EQ(must(hub.runtime.add_peer(must(hub.runtime.address_of(peer)))), peer);
            pass(hub, caller, *pods[2], 3);
            CHECK_EQ(pass(*pods[1], pods[1]->add(hub), hub, 4), dialled);
        }
    }
}

TEST(a_loopback_text_address_means_the_own_namespace)
{
    const Volume volume;
    const auto other = pod(volume);
    const Descriptor home =
        Descriptor::open(open, "/proc/thread-self/ns/net", O_RDONLY | O_CLOEXEC);
    const ScopeGuard leave([&] { setns(home.get(), CLONE_NEWNET); });
    enter_namespace({});
    Node neighbour(0, {.port = "7400"});
    Node node(0, {.devices = {volume.device()}});
    const Peer far = node.add(*other);
    const Peer near = named(node, "127.0.0.1:7400");
    pass(node, far, *other, 1);
    pass(node, near, neighbour, 2);
    CHECK_EQ(pass(*other, other->add(node), node, 3), far);
    CHECK_EQ(pass(neighbour, neighbour.add(node), node, 4), near);
}

TEST(a_caller_has_the_handle_of_whichever_ip_was_added)
{
    for (const char *text : {"198.51.100.2:7400", "198.51.100.3:7400"}) {
        for (const bool has_left : {false, true}) {
            const Volume volume;
            const auto a = pod(volume, {"198.51.100.1"});
            const auto b = pod(volume, {"198.51.100.2", "198.51.100.3"});
            const Peer to_b = named(*a, text);
            a->paused = true;
            send_payload(*b, named(*b, "198.51.100.1:7400"), 1);
            if (has_left)
                must(b->close());
            a->paused = false;
            CHECK_EQ(expect_payload(*a, 1), to_b);
        }
    }
}

TEST(pods_may_dial_each_other_at_once)
{
    const Volume volume;
    const auto a = pod(volume, {"198.51.100.1"});
    const auto b = pod(volume, {"198.51.100.2", "198.51.100.3"});
    const Peer to_b = named(*a, "198.51.100.3:7400");
    const Peer to_a = named(*b, "198.51.100.1:7400");
    send_payload(*a, to_b, 1);
    send_payload(*b, to_a, 2);
    CHECK_EQ(expect_payload(*b, 1), to_a);
    CHECK_EQ(expect_payload(*a, 2), to_b);
    CHECK_EQ(a->add(*b), to_b);
}

TEST(messages_to_two_ips_of_one_pod_keep_their_order)
{
    const Volume volume;
    const auto a = pod(volume);
    const auto b = pod(volume, {"198.51.100.2", "198.51.100.3"});
    const Peer names[] = {named(*a, "198.51.100.2:7400"), named(*a, "198.51.100.3:7400")};
    pass(*a, names[0], *b, 0);
    for (std::uint64_t id = 1; id < 10; ++id)
        send_payload(*a, names[id % 2], id);
    for (std::uint64_t id = 1; id < 10; ++id)
        expect_payload(*b, id);
    send_payload(*b, b->add(*a), 10);
    expect_payload(*a, 10, {.from = names[1]});
}

TEST(a_late_pod_that_dials_first_is_the_one_that_was_awaited)
{
    const Volume volume;
    const auto a = pod(volume, {"198.51.100.1"});
    const Peer to_b = named(*a, "198.51.100.3:7400");
    const std::vector<std::byte> out = payload(100, 1);
    a->send(to_b, out, {.flags = WEFT_QUIET});
    poll_for(20ms);
    const auto b = pod(volume, {"198.51.100.2", "198.51.100.3"});
    CHECK_EQ(pass(*b, b->add(*a), *a, 2), to_b);
    expect_payload(*b, 1);
}

TEST(a_text_address_reaches_the_pod_that_replaces_another)
{
    const Volume volume;
    const auto a = pod(volume, {"198.51.100.1"});
    const auto first = pod(volume, {"198.51.100.2"});
    const Peer to_b = pass(*first, first->add(*a), *a, 1);
    CHECK_EQ(named(*a, "198.51.100.2:7400"), to_b);
    const auto second = pod(volume, {"198.51.100.2"});
    a->recv({}, {.from = to_b});
    must(first->close());
    a->expect(WEFT_ERR_PEER_GONE);
    pass(*a, to_b, *second, 2);
}

TEST(a_text_address_that_two_pods_have_is_refused)
{
    const Volume volume;
    const std::array twins = {pod(volume, {"198.51.100.2"}), pod(volume, {"198.51.100.2"})};
    const auto a = pod(volume);
    const Posted posted = a->endpoint.send(named(*a, "198.51.100.2:7400"), std::span<char>());
    CHECK_EQ(posted.error().status, WEFT_ERR_UNREACHABLE);
    CHECK_CONTAINS(posted.error().message, "several workers");
}

TEST(a_relative_folder_outlasts_a_chdir_and_a_fork_and_is_left_empty)
{
    Bed::current();
    const Volume volume;
    const std::filesystem::path before = std::filesystem::current_path();
    std::filesystem::current_path(volume.path);
    Result<Runtime> runtime = Runtime::attach({"weft_shm0,dir=."});
    std::filesystem::current_path(before);
    CHECK(runtime);
    Endpoint endpoint = must(runtime->open_endpoint({.listen = "127.0.0.1:0"}));
    CHECK_EQ(volume.files(), 2);

    const pid_t child = fork();
    if (child == 0)
        _exit(endpoint.close().error().status);
    waitpid(child, nullptr, 0);
    CHECK_EQ(volume.files(), 2);
    must(endpoint.close());
    CHECK_EQ(volume.files(), 0);
}

TEST(the_proof_of_a_hello_covers_its_origin)
{
    const JobKey key("key");
    const shm::Origin origin = {HostId::current(), {Ip::v4(1), Ip::v4(2)}};
    std::vector<std::byte> bytes = encode(shm::Hello{.from = {}, .origin = origin}, key, 0);
    const shm::Hello hello = must(shm::decode(bytes, key, 0));
    CHECK_EQ(hello.verdict, shm::Verdict::welcome);
    CHECK(hello.origin.host == origin.host && hello.origin.ips == origin.ips);
    bytes.back() ^= std::byte{1};
    CHECK_EQ(must(shm::decode(bytes, key, 0)).verdict, shm::Verdict::other_key);
    bytes.pop_back();
    must_fail(shm::decode(bytes, key, 0), WEFT_ERR_PROTOCOL);
}
