// SPDX-License-Identifier: BSD-3-Clause
#include "nic/nic.hpp"

#include "nic/fabric.hpp"
#include "nic/interpose.hpp"

#include <atomic>
#include <cstdlib>

namespace weft::nic {
namespace {

std::atomic<bool> stepping_by_hand;

// libibverbs reads the variable once, so the place must never change.
const std::filesystem::path &sysfs_root()
{
    static const auto root = join_fabric() / "sys";
    return root;
}

} // namespace

// NOLINTNEXTLINE(performance-unnecessary-value-param): callers write the list in place
void install(std::vector<Card> cards)
{
    write_sysfs(sysfs_root(), cards);
    setenv("SYSFS_PATH", sysfs_root().c_str(), 1);
    show_device_nodes(cards);
}

void step()
{
    // A guest would pay two context switches for what the host does anyway.
    if (hosts_fabric() || stepping_by_hand)
        perform({.type = Call::step});
}

void set(const Faults &faults)
{
    sysfs_root(); // Joins the fabric, if this comes before install().
    stepping_by_hand = faults.by_hand;
    claim_copy_on_fork(faults.copies_on_fork);
    perform({.type = Call::set, .data = &faults});
}

Counts counts()
{
    Counts result{};
    perform({.type = Call::counts, .data = &result});
    return result;
}

std::string take_violation()
{
    char text[256] = {};
    perform({.type = Call::violation, .data = text, .size = sizeof text - 1});
    return text;
}

} // namespace weft::nic
