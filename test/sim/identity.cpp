// SPDX-License-Identifier: BSD-3-Clause
// Peer handles, where an address and a worker are not one to one.
#include "sim/machine.hpp"
#include "sim/seeds.hpp"
#include "support/fabric.hpp"
#include "support/payload.hpp"
#include "support/test.hpp"

#include <weft/rpc.hpp>

#include <list>

namespace weft::sim {
namespace {

using test::must;

class Site {
public:
    explicit Site(std::uint64_t seed) : simulation(seed)
    {
        simulation.conditions.loss = seed % 2 == 0 ? 0 : 0.05;
        simulation.conditions.jitter = seed % 3 == 0 ? 0us : 200us;
    }

    Machine &add()
    {
        return machines_.emplace_back(simulation, HostNumber(machines_.size()), RuntimeOptions{},
                                      1);
    }

    /// The message is payload `id`, and has that as its tag.
    void send(Machine &from, Peer to, std::uint64_t id)
    {
        const std::vector<std::byte> &message =
            sent_.emplace_back(test::payload(length_of(id), id));
        run_until([&] {
            const Posted posted = from.nodes[0].endpoint.send(to, std::span(message),
                                                              {.tag = id, .flags = WEFT_QUIET});
            return bool(posted);
        });
    }

    /// The next message must be that one. Returns its sender.
    Peer receive(Machine &at, std::uint64_t id, Peer from = Peer::any)
    {
        std::vector<std::byte> room(length_of(id));
        CHECK(at.nodes[0].endpoint.recv(std::span(room), {.from = from, .ignore = ~0ULL}));
        run_until([&] { return !completions_.empty(); });
        const Completion done = std::exchange(completions_, {}).front();
        CHECK_EQ(done.tag, id);
        CHECK(test::holds(room, id));
        return Peer{done.peer};
    }

    Simulation simulation;

private:
    static std::size_t length_of(std::uint64_t id) { return id % 5 == 4 ? 300'000 : 8 + id * 100; }

    void run_until(const std::function<bool()> &done)
    {
        for (const Instant end = simulation.now() + 20s; !done(); simulation.advance()) {
            CHECK(simulation.now() < end);
            for (Machine &machine : machines_) {
                if (Completion one; machine.queue && !machine.queue->poll({&one, 1}).empty()) {
                    test::require(one.status == WEFT_OK, machine.runtime.explain(one));
                    completions_.push_back(one);
                }
            }
        }
    }

    std::list<std::vector<std::byte>> sent_;
    std::vector<Completion> completions_;
    std::deque<Machine> machines_;
};

Address port_of(HostNumber host, std::uint16_t port = 7400)
{
    return {.host = {}, .ip = Simulation::address(host), .port = port};
}

Peer add_named(Machine &machine, HostNumber host)
{
    return must(machine.runtime.add_peer(Simulation::ip(host) + ":7400"));
}

std::array<Peer, 2> add_under_two_names(Site &site, Machine &client, const Machine &server)
{
    constexpr HostNumber second{100};
    site.simulation.fabric.second_ips[Simulation::address(second)] =
        Simulation::address(server.host);
    return {add_named(client, server.host), add_named(client, second)};
}

TEST(messages_under_two_names_of_a_host_keep_one_order)
{
    for_each_seed(30, [](std::uint64_t seed) {
        Site site(seed);
        Machine &client = site.add();
        Machine &server = site.add();
        const std::array names = add_under_two_names(site, client, server);
        site.send(client, names[0], 0);
        const Peer sender = site.receive(server, 0);
        for (std::uint64_t id = 1; id < 20; ++id)
            site.send(client, names[id % 2], id);
        for (std::uint64_t id = 1; id < 20; ++id)
            CHECK(site.receive(server, id) == sender);
        for (const Peer name : names) {
            site.send(server, sender, 20);
            site.receive(client, 20, name);
        }
    });
}

TEST(calls_to_a_second_name_of_a_busy_server_keep_their_order)
{
    for_each_seed(10, [](std::uint64_t seed) {
        Site site(seed);
        Machine &client = site.add();
        Machine &server = site.add();
        const std::array names = add_under_two_names(site, client, server);
        std::array<std::uint64_t, 2> made{};
        std::array<std::uint64_t, 2> served{};
        std::deque<std::uint64_t> requests;
        for (const std::uint32_t method : {0U, 1U})
            must(serve(server.nodes[0].endpoint, method));
        const auto make_call = [&](std::uint32_t name) {
            CHECK(call(client.nodes[0].endpoint, names[name],
                       std::span(&requests.emplace_back(made[name]++), 1), std::span<char>(),
                       {.method = name}));
        };

        const Instant end = site.simulation.now() + 20s;
        for (std::size_t answered = 0; answered == 0 || answered < requests.size();
             site.simulation.advance()) {
            CHECK(site.simulation.now() < end);
            // The first name's answers keep the connection trusted while the second is checked.
            if (served[1] == 0 && made[0] == served[0])
                make_call(0);
            if (served[1] == 0 && served[0] != 0)
                make_call(1);
            std::array<Completion, 32> room;
            for (const Completion &done : client.queue->poll(room)) {
                CHECK(done.ok());
                ++answered;
            }
            for (const Completion &request : server.queue->poll(room)) {
                CHECK_EQ(*static_cast<const std::uint64_t *>(request.buffer),
                         served[request.tag]++);
                CHECK(reply(server.nodes[0].endpoint, request, std::span<char>()));
            }
        }
        CHECK(served == made && made[1] != 0);
    });
}

TEST(two_hosts_that_call_each_other_by_second_addresses_lose_nothing)
{
    for_each_seed(30, [](std::uint64_t seed) {
        Site site(seed);
        for (const int host : {0, 1})
            site.simulation.fabric.second_ips[Simulation::address(HostNumber(100 + host))] =
                Simulation::address(HostNumber(host));
        Machine &one = site.add();
        Machine &other = site.add();
        const Peer to_other = add_named(one, HostNumber{101});
        const Peer to_one = add_named(other, HostNumber{100});
        site.send(one, to_other, 0);
        if (seed % 4 < 2)
            CHECK(site.receive(other, 0) == to_one);
        site.send(other, to_one, 1);
        if (seed % 4 >= 2)
            site.receive(other, 0, to_one);
        site.receive(one, 1, to_other);
    });
}

TEST(each_client_behind_one_nat_gets_its_own_reply)
{
    for_each_seed(30, [](std::uint64_t seed) {
        Site site(seed);
        Machine &server = site.add();
        const std::array clients = {&site.add(), &site.add()};
        std::array<Peer, 2> senders{};
        for (const std::size_t at : {0U, 1U}) {
            site.simulation.fabric.nat[port_of(clients[at]->host)] =
                port_of(HostNumber{200}, static_cast<std::uint16_t>(7400 + at));
            site.send(*clients[at], add_named(*clients[at], server.host), at);
            senders[at] = site.receive(server, at);
        }
        CHECK(senders[0] != senders[1]);
        for (const std::size_t at : {1U, 0U}) {
            const Peer again =
                must(server.runtime.add_peer(must(server.runtime.address_of(senders[at]))));
            CHECK(again == senders[at]);
            site.send(server, again, 10 + at);
            site.receive(*clients[at], 10 + at);
        }
    });
}

} // namespace
} // namespace weft::sim
