// SPDX-License-Identifier: BSD-3-Clause
#include "conformance/bed.hpp"

#include "support/eal.hpp"

#include <cstdlib>
#include <map>
#include <thread>

namespace weft::test {
namespace {

std::map<std::string, Bed *> &beds()
{
    static std::map<std::string, Bed *> registered;
    return registered;
}

Bed shm("shm", "weft_shm0");
Bed udp("udp", "weft_udp0");
Bed tcp("tcp", "weft_tcp0");
Bed shm_without_kernel_copies("shm-no-cma", "weft_shm0,cma=0");

} // namespace

Bed::Bed(const char *name, std::string device) : name_(name), device_(std::move(device))
{
    beds()[name] = this;
}

Bed &Bed::current()
{
    static Bed &chosen = []() -> Bed & {
        const char *name = std::getenv("WEFT_TEST_BED");
        Bed &bed = *beds().at(name ? name : "shm");
        bed.set_up();
        need_eal(bed.eal_options());
        return bed;
    }();
    return chosen;
}

void Bed::wait_beside(const std::function<void()> &call, const std::function<void()> &poll)
{
    const std::jthread others([&](const std::stop_token &stop) {
        while (!stop.stop_requested())
            poll();
    });
    call();
}

Runtime Bed::attach(int /*host*/, const std::string &engine_keys, const std::string &link_keys)
{
    return must(Runtime::attach({"weft_engine0" + engine_keys, device_ + link_keys}));
}

} // namespace weft::test
