// SPDX-License-Identifier: BSD-3-Clause
#include "core/peer_table.hpp"

#include "support/test.hpp"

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
