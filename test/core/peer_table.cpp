// SPDX-License-Identifier: BSD-3-Clause
#include "core/peer_table.hpp"

#include "support/test.hpp"

#include <bit>

using namespace weft;
using namespace weft::test;

TEST(senders_that_have_gone_give_up_their_slots)
{
    core::PeerTable table(HostId::current());
    const auto sender = [](std::uint32_t at) {
        return weft::Address{.host = {}, .ip = Ip::v4(0xc6120000 + at), .port = 1};
    };
    const PeerId first = table.hold(sender(0));
    table.release(first);
    CHECK(must(table.address_of(first)) == sender(0));
    must_fail(table.hold(first), WEFT_ERR_PEER_GONE);
    for (std::uint32_t at = 1; at < 10'000; ++at) {
        const PeerId peer = table.hold(sender(at));
        CHECK(slot_of(peer) <= core::PeerTable::departed_kept);
        table.release(peer);
    }
    must_fail(table.address_of(first), WEFT_ERR_INVALID);
}

namespace {

/// A worker in another namespace. All of them have the same IP and port.
weft::Address in_pod(std::uint8_t pod, std::uint64_t worker)
{
    const std::array<std::uint8_t, sizeof(HostId)> bytes{pod};
    return {.host = std::bit_cast<HostId>(bytes),
            .ip = Ip::v4(0xc6120001),
            .port = 1,
            .worker = WorkerId{worker}};
}

} // namespace

TEST(workers_with_one_ip_and_port_in_two_namespaces_have_two_handles)
{
    const weft::Address text = in_pod(0, 0);
    for (const bool is_dialled : {false, true}) {
        core::PeerTable table(HostId::current());
        const PeerId first = table.add(text);
        if (is_dialled) {
            must(table.hold(first));
            table.identify(first, WorkerId{1});
            table.locate(first, in_pod(1, 1).host);
        } else {
            CHECK_EQ(table.add(in_pod(1, 1)), first);
        }
        const PeerId second = table.add(in_pod(2, 2));
        CHECK(second != first);
        CHECK_EQ(table.hold(in_pod(1, 1)), first);
        for (const PeerId peer : {first, second})
            CHECK_EQ(table.add(must(table.look_up(peer))), peer);
    }
}

TEST(a_text_address_follows_its_ip_to_a_new_namespace)
{
    core::PeerTable table(HostId::current());
    const PeerId caller = table.hold(in_pod(1, 1));
    table.locate(caller, in_pod(1, 1).host);
    CHECK_EQ(table.add(in_pod(0, 0)), caller);
    table.release(caller);
    CHECK(!must(table.look_up(caller)).host.known());
    CHECK_EQ(table.hold(in_pod(2, 2)), caller);
}
