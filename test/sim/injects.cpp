// SPDX-License-Identifier: BSD-3-Clause
// Injects on a path so narrow that one chunk of their copy fills most of a packet.
#include "sim/machine.hpp"
#include "sim/seeds.hpp"
#include "support/payload.hpp"
#include "support/test.hpp"

namespace weft::sim {
namespace {

TEST(an_inject_that_awaits_confirmation_keeps_its_bytes_for_repeated_packets)
{
    for_each_seed(3, [](std::uint64_t seed) {
        constexpr std::uint64_t count = 100;
        Simulation simulation(seed);
        simulation.conditions.loss = 0.05;
        const RuntimeOptions narrow = {.link = ",rendezvous=0", .port = {.mtu = 800}};
        Machine sender(simulation, HostNumber{0}, narrow, 1);
        Machine receiver(simulation, HostNumber{1}, narrow, 1);
        Node &from = sender.nodes[0];
        Node &to = receiver.nodes[0];
        std::vector rooms(count, std::vector<std::byte>(WEFT_MAX_INJECT));

        const Instant end = simulation.now() + 20s;
        for (std::uint64_t id = 0, completed = 0; completed < 2 * count; simulation.advance()) {
            CHECK(simulation.now() < end);
            // Each copy may take the memory of the one before.
            if (id < count && id <= completed / 2 + 8) {
                const std::vector<std::byte> message = test::payload(WEFT_MAX_INJECT, id);
                CHECK(to.endpoint.recv(std::span(rooms[id++])));
                CHECK(from.endpoint.send(from.peer(to), std::span(message),
                                         {.flags = WEFT_INJECT | WEFT_ARRIVED}));
            }
            for (Machine *machine : {&sender, &receiver})
                if (Completion done; !machine->queue->poll({&done, 1}).empty()) {
                    CHECK(done.ok());
                    ++completed;
                }
        }
        for (std::uint64_t id = 0; id < count; ++id)
            CHECK(test::holds(rooms[id], id));
    });
}

} // namespace
} // namespace weft::sim
