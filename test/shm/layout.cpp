// SPDX-License-Identifier: BSD-3-Clause
// What a peer of an earlier release expects. Never change a figure here: a change that needs it
// needs a new version, or a feature bit, in the hello.
#include "shm/layout.hpp"

#include "link/region_table.hpp"
#include "shm/hello.hpp"
#include "shm/ring.hpp"
#include "support/test.hpp"

using namespace weft;
using namespace weft::shm;
using namespace weft::test;

namespace {

using Figures = std::vector<std::size_t>;

std::string hex_of(Bytes bytes)
{
    std::string text;
    for (const std::byte each : bytes)
        for (const int shift : {4, 0})
            text += "0123456789abcdef"[std::to_integer<int>(each >> shift) % 16];
    return text;
}

} // namespace

TEST(shared_memory_lies_as_recorded)
{
    CHECK(Figures{offsetof(Control, produced), offsetof(Control, consumed),
                  offsetof(Control, parked), offsetof(Control, can_ring), offsetof(Control, name),
                  offsetof(Control, partner), offsetof(Control, timed_out_peer),
                  offsetof(Control, closed), offsetof(Control, slots),
                  offsetof(Control, access_allowed), offsetof(Control, our_hazard),
                  offsetof(Control, relay)} ==
          Figures{0, 128, 256, 260, 264, 272, 280, 284, 384, 896, 1024, 1152});
    CHECK(Figures{sizeof(CopySlot), offsetof(CopySlot, sender_units_done),
                  offsetof(CopySlot, sender_failed), offsetof(CopySlot, relayed),
                  offsetof(Claims, front),
                  offsetof(Claims, back)} == Figures{128, 8, 12, 16, 4, 6});
    CHECK(Figures{offsetof(RelayControl, labels), sizeof(PieceLabel), offsetof(PieceLabel, slot),
                  offsetof(PieceLabel, generation), offsetof(Outbox, pieces),
                  sizeof(Piece)} == Figures{128, 128, 8, 12, 4096, 65'536});
    CHECK(Figures{ring_offset, outbox_size(0), offsetof(Doorbell, sleep_epoch),
                  offsetof(Doorbell, heartbeat)} == Figures{528'384, 536'640, 8, 128});
}

TEST(the_region_table_has_the_recorded_layout)
{
    using link::RegionTableLayout;
    CHECK(Figures{sizeof(RegionTableLayout), offsetof(RegionTableLayout, entries),
                  sizeof(RegionTableLayout::Entry), offsetof(RegionTableLayout::Entry, pool_offset),
                  offsetof(RegionTableLayout::Entry, bounds), offsetof(link::Bounds, length),
                  offsetof(link::Bounds, rights), offsetof(link::Bounds, serial),
                  RegionTableLayout::name_of(1), RegionTableLayout::first_place(1)} ==
          Figures{262400, 64, 64, 8, 16, 8, 16, 20, 2, 0x9e3});
}

TEST(ring_records_are_as_recorded)
{
    const Mapping memory = must(Mapping::anonymous(outbox_size(min_ring), {}));
    RingWriter writer(memory.bytes());
    writer.publish(61);
    writer.publish(3);
    CHECK_EQ(hex_of(memory.bytes().subspan(ring_offset, 4)), "3d000100");
    CHECK_EQ(hex_of(memory.bytes().subspan(ring_offset + 128, 4)), "03000100");
}

TEST(the_hello_is_as_recorded)
{
    const Hello hello = {.doorbell_bit = 5,
                         .has_process = true,
                         .has_pool = true,
                         .incarnation = 0x11,
                         .serial = 0x44,
                         .probe_address = 0x22,
                         .from = {{}, Ip::loopback(), 7400, EndpointIndex{2}}};
    CHECK_EQ(hex_of(encode(hello, JobKey("recorded"), 1000)),
             "5773686d02000200000501011100000000000000440000000000000022000000000000000000000000000"
             "0000000ffff7f000001e81c02005f5b7ab4ac6a15f2d5695bf070b0508f");
}
