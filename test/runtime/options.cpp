// SPDX-License-Identifier: BSD-3-Clause
#include "runtime/address.hpp"
#include "runtime/devargs.hpp"
#include "runtime/eal.hpp"
#include "runtime/text.hpp"
#include "support/process.hpp"
#include "support/test.hpp"

#include <algorithm>

using namespace weft;
using namespace weft::test;
using namespace std::chrono_literals;

namespace {

EalOptions eal_options(std::vector<std::string> given)
{
    std::vector<char *> pointers;
    pointers.reserve(given.size());
    for (std::string &option : given)
        pointers.push_back(option.data());
    return EalOptions::from(pointers);
}

bool has(const EalOptions &options, std::string_view start)
{
    return std::ranges::any_of(options.arguments,
                               [&](auto &given) { return given.starts_with(start); });
}

} // namespace

TEST(devargs_take_sizes_times_and_flags)
{
    Devargs args = must(Devargs::parse("weft_mlx50,a=3k,b=2G,c=250ms,d=7s,e=0"));
    CHECK_EQ(args.driver(), "mlx5");
    CHECK_EQ(args.size("a", 0, 0, SIZE_MAX), 3072U);
    CHECK_EQ(args.size("b", 0, 0, SIZE_MAX), std::size_t{2} << 30);
    CHECK_EQ(args.size("absent", 5, 0, SIZE_MAX), 5U);
    CHECK(args.duration("c", 1s) == 250ms && args.duration("d", 1s) == 7s && !args.flag("e", true));
    must(args.finish());
}

TEST(a_wrong_value_is_named_with_what_would_do)
{
    for (const char *value :
         {"", "K", "-1", "1.5K", "12x", "3", "101", "18014398509481984K", " 50"}) {
        Devargs args = must(Devargs::parse(fmt::format("weft_shm0,size={}", value)));
        CHECK_EQ(args.size("size", 7, 4, 100), 7U);
        CHECK_CONTAINS(must_fail(args.finish(), WEFT_ERR_INVALID), "from 4 to 100");
    }
    for (const char *value : {"5", "0s", "s", "ms", "1m", "99999999999s"}) {
        Devargs args = must(Devargs::parse(fmt::format("weft_shm0,wait={}", value)));
        args.duration("wait", 1s);
        CHECK_CONTAINS(must_fail(args.finish(), WEFT_ERR_INVALID), "such as 5s");
    }
}

TEST(unknown_and_repeated_keys_are_refused)
{
    Devargs args = must(Devargs::parse("weft_shm0,rnig\n=1"));
    args.flag("cma", true);
    args.size("ring", 0, 0, 1);
    CHECK_EQ(must_fail(args.finish(), WEFT_ERR_INVALID),
             "weft_shm0: unknown key 'rnig\\x0a'; the valid keys are cma, ring");
    CHECK_CONTAINS(must_fail(Devargs::parse("weft_shm0,a=1,a=2"), WEFT_ERR_INVALID), "twice");
    CHECK_CONTAINS(must_fail(Devargs::parse("net_tap0"), WEFT_ERR_INVALID), "weft_DRIVER0");
}

TEST(an_open_bracket_swallows_no_keys)
{
    CHECK_CONTAINS(must_fail(Devargs::parse("weft_verbs0,device=[a,port=1"), WEFT_ERR_INVALID),
                   "never closed");
    Devargs args = must(Devargs::parse("weft_verbs0,device=[a,b],port=1"));
    CHECK(args.text("device") == "[a,b]" && args.text("port") == "1");
}

TEST(addresses_read_back_as_they_were_written)
{
    for (const char *text :
         {"127.0.0.1:7400", "198.51.100.7:1/3", "[::1]:65535", "[2001:db8::5]:9/65535"})
        CHECK_EQ(to_string(must(resolve_address(text))), text);
    CHECK(must(resolve_address("localhost:1")).host == HostId::current());
    CHECK(!must(resolve_address("198.51.100.7:1")).host.known());
    for (const char *text : {"", "7400", ":7400", "127.0.0.1:", "127.0.0.1:65536", "127.0.0.1:-1",
                             "127.0.0.1:74 00", "::1:7400", "[::1]", "127.0.0.1:1/x"})
        CHECK_CONTAINS(must_fail(resolve_address(text), WEFT_ERR_INVALID), "write HOST:PORT");
}

TEST(an_address_holds_six_more_ips_of_ipv4_or_two_and_one_of_ipv6)
{
    const auto v4 = [](unsigned number) { return Ip::v4(0xc6120000 + number); };
    const auto v6 = [](unsigned number) {
        return Ip::from_number(Ip::Number{0xfd} << 120 | number);
    };
    PackedIps only_v4;
    PackedIps both;
    for (unsigned number = 0; number < 60; ++number) {
        only_v4.add(v4(number));
        both.add(v6(number));
        both.add(v4(number));
    }
    CHECK(only_v4.all() == std::vector{v4(0), v4(1), v4(2), v4(3), v4(4), v4(5)});
    CHECK(both.all() == std::vector{v4(0), v4(1), v6(0)});
}

TEST(wefts_devices_are_taken_out_of_eals_options)
{
    const EalOptions options =
        eal_options({"--vdev", "weft_shm0,cma=0", "--vdev=net_null0", "--vdev=weft_udp0"});
    CHECK(options.devices == std::vector<std::string>{"weft_shm0,cma=0", "weft_udp0"});
    CHECK(has(options, "--vdev=net_null0") && !has(options, "--vdev=weft"));
}

TEST(defaults_give_way_to_the_users_options)
{
    const EalOptions plain = eal_options({});
    CHECK(has(plain, "--no-huge") && has(plain, "--no-pci") && has(plain, "--lcores=0@("));
    CHECK(plain.hugepages && !plain.customised);
    CHECK(!eal_options({"--no-huge"}).hugepages);

    const EalOptions card = eal_options({"-a", "0000:03:00.0", "--lcores", "0@0"});
    CHECK(has(card, "--in-memory"));
    CHECK(!has(card, "--no-huge") && !has(card, "--no-pci") && !has(card, "--lcores=0@("));
}

TEST(a_card_that_is_named_by_vdev_gets_pci_and_hugepages)
{
    for (const char *card :
         {"7870:00:00.0,mac=00:0d:3a:76:3b:d0", "net_vdev_netvsc0,iface=eth1",
          "f8615163-0001-1000-2000-000d3a763bd0", "net_failsafe0,dev(84:00.0)"}) {
        const EalOptions options = eal_options({"--vdev=net_null0", "--vdev", card});
        CHECK(options.hardware && has(options, "--in-memory"));
        CHECK(!has(options, "--no-huge") && !has(options, "--no-pci") && !has(options, "-m"));
    }
    for (const char *port : {"eth_af_packet0,iface=lo", "net_tap0,mac=00:0d:3a:76:3b:d0",
                             "net_vdev_netvsc0,ignore=1"}) {
        const EalOptions options = eal_options({"--vdev", port});
        CHECK(!options.hardware && has(options, "--no-huge") && has(options, "--no-pci"));
    }
}

TEST(defaults_give_way_to_the_names_of_later_dpdk_releases)
{
    CHECK(!has(eal_options({"--coremask=1"}), "--lcores"));
    CHECK(!has(eal_options({"--memory-size", "64"}), "-m"));
    const EalOptions numa = eal_options({"--numa-mem=64"});
    CHECK(has(numa, "--in-memory") && !has(numa, "--no-huge") && !has(numa, "-m"));
}

ROLE(drop_refused_defaults)
{
    EalOptions options = eal_options({"--huge-worker-stack"});
    Arguments others = options.arguments;
    CHECK_EQ(std::erase(others, "--no-huge"), 1U);
    CHECK(options.drop_refused_defaults() && options.arguments == others);
    CHECK(!eal_options({"--no-such-option"}).drop_refused_defaults());
}

TEST(eal_says_which_defaults_clash_with_an_option_that_weft_does_not_know)
{
    Process("drop_refused_defaults").join();
}
