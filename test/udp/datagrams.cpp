// SPDX-License-Identifier: BSD-3-Clause
// Datagram endpoints over TCP, where each peer has a connection.
#include "support/eal.hpp"
#include "support/payload.hpp"
#include "udp/namespace.hpp"

#include <weft/weft.hpp>

namespace weft::test {
namespace {

TEST(datagrams_over_tcp_reach_a_peer_under_each_of_its_addresses)
{
    need_eal();
    const OwnNamespace space;
    // No interface has these addresses, so they pass for another host's.
    space.configure("route add local 10.9.0.0/24 dev lo\n");
    const std::vector<std::string> devices = {"weft_tcp0"};
    Runtime runtime = must(Runtime::attach(devices));
    Endpoint server =
        must(runtime.open_endpoint({.listen = "0.0.0.0:7400", .flags = WEFT_DATAGRAM}));
    Endpoint client = must(runtime.open_endpoint({.flags = WEFT_DATAGRAM}));
    const std::array names = {must(runtime.add_peer("10.9.0.2:7400")),
                              must(runtime.add_peer("10.9.0.3:7400"))};

    const std::vector<std::byte> message = payload(100, 1);
    std::vector<std::byte> room(message.size());
    for (std::uint64_t tag = 0; tag < 10; ++tag) {
        std::ranges::fill(room, std::byte{});
        CHECK(server.recv(std::span(room), {.tag = tag}));
        // Any datagram may be lost.
        Completion done[1];
        for (int tries = 0; server.wait(done, std::chrono::milliseconds(1)).empty(); ++tries) {
            CHECK(tries < 30'000);
            CHECK(
                client.send(names[tag % 2], std::span(message), {.tag = tag, .flags = WEFT_QUIET}));
            client.poll({});
        }
        CHECK(done[0].ok() && room == message);
    }
}

} // namespace
} // namespace weft::test
