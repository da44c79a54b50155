// SPDX-License-Identifier: BSD-3-Clause
// Each script, with each of its acquisitions of a resource failing in turn.
#include "common/rdma/card.hpp"
#include "ethdev/cable.hpp"
#include "faults/scripts.hpp"
#include "nic/nic.hpp"
#include "support/test.hpp"

#include <malloc.h>

#include <set>

using namespace weft;
using namespace weft::faults;
using enum Resource;

namespace {

/// No script has more open at once.
constexpr std::size_t most_descriptors = 24;

const char *name_of(Resource resource)
{
    constexpr const char *names[] = {"object", "c_heap",       "mapping", "descriptor",
                                     "table",  "registration", "mbuf"};
    return names[std::size_t(resource)];
}

bool is_thorough() { return std::getenv("WEFT_TEST_THOROUGH"); }

void set_up()
{
    [[maybe_unused]] static const bool once = [] {
        // Or most of the time goes to faulting the heap in again.
        mallopt(M_TRIM_THRESHOLD, 64 << 20);
        mallopt(M_MMAP_THRESHOLD, 16 << 20);
        nic::install({{.kind = nic::Kind::mlx5, .name = "mlx5_0"},
                      {.kind = nic::Kind::efa, .name = "efa_0"}});
        nic::set({.by_hand = true});
        rdma::avoid_needless_fork_protection(); // The EAL starts before any card is named.
        std::string options = "--log-level=weft.*:error";
        for (const std::string &option : test::memif_cables(1))
            options += " " + option;
        weft_runtime *runtime = nullptr;
        CHECK(weft_runtime_open(options.c_str(), &runtime) == WEFT_OK);
        weft_runtime_close(runtime);
        return true;
    }();
}

void run_without_leak(const Link &link, Trial::Script script, const Shortage &shortage)
{
    // What a library keeps for good, it takes the first time.
    for (int runs = 1;; ++runs) {
        const Holdings before = Holdings::now();
        Trial::run(link, script, shortage);
        const std::string growth = Holdings::now().growth_since(before);
        if (growth.empty())
            return;
        Trial::require(runs < 3, growth + "have leaked");
    }
}

/// Leaves out the acquisitions whose calls are among those `tried`, unless the run is thorough.
std::vector<Shortage> shortages_for(const Link &link, Trial::Script script, Resource resource,
                                    std::set<std::size_t> &tried)
{
    Trial::run(link, script, {resource, never, false});
    const std::vector<std::size_t> all = places();
    std::vector<Shortage> chosen;
    for (std::size_t nth = 0; resource == table && nth < most_descriptors;
         nth += is_thorough() ? 1 : 3)
        chosen.push_back({resource, nth, true});
    for (std::size_t nth = 0; nth < all.size(); ++nth)
        if (tried.insert(all[nth]).second || is_thorough())
            chosen.insert(chosen.end(), {{resource, nth, false}, {resource, nth, true}});
    return chosen;
}

std::string describe(const Shortage &shortage)
{
    return fmt::format("{} {}{}", name_of(shortage.resource), shortage.nth,
                       shortage.lasts ? " and on" : "");
}

void sweep(const Link &link, std::initializer_list<Resource> resources)
{
    set_up();
    for (const Resource resource : resources) {
        std::set<std::size_t> tried;
        std::size_t trials = 0;
        for (const NamedScript &named : scripts()) {
            if (named.needs_third_worker && link.ips[0] != link.ips[1])
                continue;
            for (const Shortage &shortage : shortages_for(link, named.script, resource, tried)) {
                ++trials;
                try {
                    run_without_leak(link, named.script, shortage);
                } catch (const std::runtime_error &finding) {
                    test::require(false, fmt::format("{}, without {}: {}", named.name,
                                                     describe(shortage), finding.what()));
                }
            }
        }
        std::printf("%s: %zu trials; ", name_of(resource), trials);
        CHECK(trials > 0 || (resource == c_heap && test::is_sanitized()));
    }
}

const Link cable = {.devices = {"weft_ethdev0,port=net_memif0,ip=10.77.0.1/24",
                                "weft_ethdev0,port=net_memif1,ip=10.77.0.2/24"},
                    .ips = {"10.77.0.1", "10.77.0.2"}};

Link on_both(const std::string &device, bool has_card = false)
{
    return {.devices = {device, device}, .has_card = has_card};
}

} // namespace

TEST(shm_survives_each_shortage)
{
    sweep(on_both("weft_shm0"), {object, c_heap, mapping, descriptor, table});
}

TEST(udp_survives_each_shortage)
{
    sweep(on_both("weft_udp0"), {object, c_heap, mapping, descriptor, table});
}

TEST(cards_survive_each_refused_registration)
{
    const Link verbs = on_both("weft_verbs0,device=mlx5_0,receives=16", true);
    sweep(on_both("weft_efa0,receives=32", true), {registration});
    sweep(verbs, {registration});
    if (is_thorough())
        sweep(verbs, {object});
}

TEST(ethdev_names_pools_that_stay_empty)
{
    set_up();
    const Trial::Script starve = [](Trial &trial) {
        trial.open_sides();
        trial.exchange(trial.a, trial.b);
        trial.outlasts_timeouts = true;
        trial.begin();
        trial.exchange(trial.a, trial.b);
        Trial::require(false, "messages passed without mbufs");
    };
    Trial::run(cable, starve, {mbuf, 0, true});
    CHECK(has_struck());
}

TEST(ethdev_survives_empty_pools_at_each_call) { sweep(cable, {mbuf}); }
