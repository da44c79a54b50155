// SPDX-License-Identifier: BSD-3-Clause
// The domains of RDMA cards, on the models of test/nic.
#include "nic/nic.hpp"
#include "ofi/side.hpp"
#include "support/output.hpp"
#include "support/process.hpp"

#include <sys/mman.h>

#include <algorithm>

namespace weft::nic {
[[gnu::weak]] Counts counts(); // Only the roles have the model.
}

using namespace weft::test;

namespace {

std::string hear_with_cards(const std::string &cards, const std::string &role,
                            const Arguments &arguments = {},
                            const std::string &variable = "FI_WEFT_STATS=1")
{
    const char *model = std::getenv("NIC_MODEL");
    require(model != nullptr, "set NIC_MODEL to the path of libweft-nic.so");
    // ASan would refuse to be loaded after the model.
    Process process(role, arguments,
                    {"env", std::string("LD_PRELOAD=") + model, "WEFT_NIC=" + cards, variable,
                     "ASAN_OPTIONS=verify_asan_link_order=0"});
    const std::string said = process.hear();
    process.join();
    return said;
}

} // namespace

ROLE(list_domains)
{
    const Info hints = weft_hints();
    hints->ep_attr->type = FI_EP_RDM;
    const Info list = get_info(hints.get());
    std::string names;
    for (const fi_info *entry = list.get(); entry; entry = entry->next) {
        names += std::string(names.empty() ? "" : " ") + entry->domain_attr->name;
        CHECK_EQ(entry->nic != nullptr, entry != list.get());
    }
    tell_parent(names);
}

TEST(each_usable_card_has_a_domain_unless_mpi_could_pick_a_worse_one)
{
    const std::string mixed = "mlx5_0,mlx5_1,port_up=0,mlx5_2,gbits=25,efa_0";
    CHECK_EQ(hear_with_cards(mixed, "list_domains"), "weft efa_0 mlx5_0 mlx5_2");
    CHECK_EQ(hear_with_cards(mixed, "list_domains", {}, "FI_WEFT_ARGS=--vdev=weft_udp0"), "weft");
    CHECK_EQ(hear_with_cards(mixed, "list_domains", {}, "PMI_RANK=0"), "weft");
    CHECK_EQ(hear_with_cards("mlx5_0,mlx5_1", "list_domains", {}, "PMI_RANK=0"),
             "weft mlx5_0 mlx5_1");
}

ROLE(describe_nic)
{
    const Side side({.domain_name = "mlx5_1"});
    const Info hints = weft_hints();
    hints->domain_attr->domain = side.domain.get();
    const Info copy(fi_dupinfo(get_info(hints.get()).get()));
    const fid_nic &nic = *copy->nic;
    CHECK_EQ(std::string(nic.device_attr->name), "mlx5_1");
    CHECK_EQ(std::string(nic.device_attr->driver), "mlx5_core");
    CHECK_EQ(nic.bus_attr->bus_type, FI_BUS_PCI);
    CHECK_EQ(nic.link_attr->speed, 200'000'000'000U);
    CHECK_EQ(nic.link_attr->mtu, 4096U);
    CHECK_EQ(nic.link_attr->state, FI_LINK_UP);
    CHECK_EQ(std::string(nic.link_attr->network_type), "InfiniBand");
    CHECK_CONTAINS(std::string(fi_tostr(copy.get(), FI_TYPE_INFO)), "pci: 0000:a2:00.1");
    tell_parent(copy->domain_attr->name);
}

TEST(the_nic_describes_the_card_and_outlives_its_original)
{
    CHECK_EQ(hear_with_cards("mlx5_0,mlx5_1,gbits=200,infiniband=1", "describe_nic", {},
                             "FI_WEFT_STATS=0"),
             "mlx5_1");
}

ROLE(talk_between_domains)
{
    const std::uint64_t caps = arguments.size() > 2 ? 0 : FI_MSG | FI_TAGGED | FI_REMOTE_COMM;
    std::string statistics = output_of([&] {
        Pair({.caps = caps, .domain_name = arguments[0].c_str()},
             {.caps = caps, .domain_name = arguments[1].c_str()})
            .flush();
    });
    std::ranges::replace(statistics, '\n', '|');
    tell_parent(statistics);
}

TEST(a_domain_uses_its_card_and_reaches_every_other_domain)
{
    const auto carried = [](const Arguments &domains) {
        return hear_with_cards("mlx5_0,mlx5_1,efa_0", "talk_between_domains", domains);
    };
    CHECK_CONTAINS(carried({"efa_0", "efa_0"}), " efa sent=1");
    CHECK_CONTAINS(carried({"weft", "mlx5_1"}), " mlx5 sent=1");
    CHECK_CONTAINS(carried({"efa_0", "mlx5_0"}), " udp sent=1");
    CHECK_CONTAINS(carried({"efa_0", "mlx5_0", "local"}), " shm sent=1");
}

ROLE(write_from_a_local_region)
{
    constexpr std::size_t size = 1 << 20;
    const Pair pair({.caps = FI_RMA | FI_REMOTE_COMM, .domain_name = "mlx5_0"});
    // The cache of registrations does not take shared mappings.
    void *mapped = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    require(mapped != MAP_FAILED, "cannot map memory");
    const std::span out(static_cast<std::byte *>(mapped), size);
    Inbox in(size);
    const Owned<fid_mr> source = pair.a.expose(out, 0, FI_WRITE);
    const Owned<fid_mr> target = pair.b.expose(in.room(), 1);
    const auto write = [&](std::uint64_t id) {
        fill(out, id);
        POST(fi_write(pair.a.ep, mapped, size, nullptr, other, 0, 1, context(1)));
        pair.a.expect(context(1), FI_RMA | FI_WRITE);
        CHECK(in.has(size, id));
        return weft::nic::counts();
    };
    const weft::nic::Counts first = write(1);
    const weft::nic::Counts second = write(2);
    CHECK_EQ(second.written_bytes - first.written_bytes, size);
    tell_parent(show(second.registrations - first.registrations));
}

TEST(a_card_registers_a_local_region_only_once)
{
    CHECK_EQ(hear_with_cards("mlx5_0", "write_from_a_local_region", {}, "FI_WEFT_STATS=0"), "0");
}
