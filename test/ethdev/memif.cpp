// SPDX-License-Identifier: BSD-3-Clause
// Ends of a memif cable that come and go at bad moments.
#include "ethdev/own_port.hpp"
#include "ethdev/queue_pair.hpp"
#include "runtime/descriptor.hpp"
#include "runtime/text.hpp"
#include "support/process.hpp"
#include "support/test.hpp"

#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>

namespace weft::test {
namespace {

std::string socket_name() { return fmt::format("weft-test-{}-loose", getpid()); }

/// `join` is bind or connect.
Descriptor plain_socket(int (*join)(int, const sockaddr *, socklen_t))
{
    Descriptor end(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0));
    sockaddr_un address{.sun_family = AF_UNIX, .sun_path = {}};
    const std::size_t length =
        socket_name().copy(&address.sun_path[1], sizeof address.sun_path - 1);
    const auto size = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 + length);
    CHECK(end && join(end.get(), reinterpret_cast<const sockaddr *>(&address), size) == 0);
    return end;
}

bool is_readable(const Descriptor &end)
{
    pollfd asked{end.get(), POLLIN, 0};
    return poll(&asked, 1, 0) > 0;
}

/// Redials whenever it is asked how its link is.
ROLE(memif_end)
{
    need_cable_end(arguments[0], arguments[1]);
    Devargs args = must(Devargs::parse("weft_ethdev0,ip=10.77.0.1/24,port=net_memif0"));
    const auto pair = must(ethdev::QueuePair::claim(ethdev::Config::read(args), {}));
    while (hear_parent() == "link?") {
        pair->redial_if_down();
        tell_parent(pair->link_is_up() ? "up" : "down");
    }
}

struct End : Process {
    explicit End(const std::string &role) : Process("memif_end", {role, socket_name()}) { is_up(); }

    bool is_up() const
    {
        tell("link?");
        return hear() == "up";
    }

    void leave()
    {
        tell("leave");
        join();
    }
};

} // namespace

TEST(a_memif_server_outlives_clients_that_go_before_it_greets_them)
{
    End server("server");
    server.stop();
    End("client").leave();
    End("client").kill();
    server.resume();
    for (int caller = 0; caller < 100; ++caller)
        plain_socket(connect);

    End client("client");
    repeat_until([&] { return client.is_up() && server.is_up(); });
    client.leave();
    server.leave();
}

TEST(a_memif_client_waits_for_a_slow_server_and_redials_one_that_hangs_up)
{
    const Descriptor listener = plain_socket(bind);
    CHECK_EQ(listen(listener.get(), 8), 0);
    End client("client");
    Descriptor call(accept(listener.get(), nullptr, nullptr));
    for (int redial = 0; redial < 5; ++redial)
        CHECK(!client.is_up());
    CHECK(!is_readable(call) && !is_readable(listener));

    call = {};
    repeat_until([&] { return !client.is_up() && is_readable(listener); });
    client.leave();
}

TEST(a_memif_client_finds_the_server_that_replaces_a_killed_one)
{
    End client("client");
    for (int life = 0; life < 2; ++life) {
        const End server("server");
        repeat_until([&] { return client.is_up() && server.is_up(); });
    }
    client.leave();
}

} // namespace weft::test
