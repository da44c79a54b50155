// SPDX-License-Identifier: BSD-3-Clause
// Reads that take a made-up time for each way.
#include "shm/copy_method.hpp"

#include "support/test.hpp"

#include <random>

using namespace weft;
using namespace weft::shm;
using namespace weft::test;
using namespace std::chrono_literals;

namespace {

struct Cost {
    Duration copy;
    Duration afterwards{};
};

struct Receiver {
    CopyMethod read(std::size_t length, Cost by_relay, Cost by_kernel)
    {
        const CopyMethod way = selector.begin_read(length, now);
        const Cost cost = way == CopyMethod::relay ? by_relay : by_kernel;
        selector.end_read(now += cost.copy);
        now += cost.afterwards;
        return way;
    }

    /// Of 10,000 reads of 1 MiB, in percent.
    int share_relayed(Cost by_relay, Cost by_kernel)
    {
        int relayed = 0;
        for (int count = 0; count < 10'000; ++count)
            relayed += read(1 << 20, by_relay, by_kernel) == CopyMethod::relay ? 1 : 0;
        return relayed / 100;
    }

    CopyMethodSelector selector;
    Instant now;
};

} // namespace

TEST(the_faster_way_is_taken_and_a_change_is_noticed)
{
    Receiver receiver;
    CHECK(receiver.share_relayed({40us}, {80us}) >= 98);
    CHECK(receiver.share_relayed({80us}, {40us}) <= 20);
    CHECK(receiver.share_relayed({80us}, {40us}) <= 1);
}

TEST(a_way_is_charged_for_what_it_leaves_to_the_application)
{
    CHECK(Receiver().share_relayed({60us, 10us}, {40us, 90us}) >= 98);
}

TEST(long_pauses_do_not_sway_the_choice)
{
    Receiver receiver;
    std::mt19937_64 random(seed());
    int relayed = 0;
    for (int count = 0; count < 10'000; ++count) {
        const Duration pause = 1ms * (1 + random() % 100);
        relayed +=
            receiver.read(1 << 20, {200us, pause}, {50us, pause}) == CopyMethod::relay ? 1 : 0;
    }
    CHECK(relayed < 500);
}

TEST(each_size_has_a_way_of_its_own)
{
    Receiver receiver;
    int right = 0;
    for (int count = 0; count < 10'000; ++count) {
        right += receiver.read(32 << 10, {3us}, {6us}) == CopyMethod::relay ? 1 : 0;
        right += receiver.read(8 << 20, {900us}, {450us}) == CopyMethod::kernel ? 1 : 0;
    }
    CHECK(right > 19'500);
}
