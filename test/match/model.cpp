// SPDX-License-Identifier: BSD-3-Clause
// Both queues against plain lists, on seeded random traffic.
#include "match/posted_queue.hpp"
#include "match/unexpected_queue.hpp"
#include "support/test.hpp"

#include <algorithm>
#include <list>
#include <random>

using namespace weft;
using namespace weft::match;

namespace {

/// Written apart from Pattern::matches, so that it checks that too.
bool takes(const Posted &receive, const Unexpected &message)
{
    const auto &[wanted, ignore] = receive.pattern;
    return (wanted.tag | ignore) == (message.envelope.tag | ignore) &&
           (wanted.source == PeerId::any || wanted.source == message.envelope.source);
}

class Traffic {
public:
    Traffic(std::uint64_t seed, std::uint64_t masks) : random_(seed), masks_(masks) {}

    void run()
    {
        for (int step = 0; step < 6000; ++step) {
            const std::uint64_t dice = random_() % 100;
            if (dice < 4)
                cancel();
            else if (dice < (step / 750 % 2 == 0 ? 75U : 25U))
                post();
            else
                arrive();
        }
        std::size_t visited = 0;
        posted_.for_each([&](Posted &) { ++visited; });
        CHECK_EQ(visited, receives_.size());
    }

private:
    // Tags vary at both ends of the word.
    std::uint64_t spread(std::uint64_t bits) { return (bits & 7) | bits >> 3 << 60; }
    Envelope envelope() { return {spread(random_() % 64), make_peer_id(random_() % 4, 1)}; }

    void post()
    {
        Posted &receive = receives_.emplace_back();
        receive.pattern = {envelope(), spread(random_() % masks_)};
        if (random_() % 3 == 0)
            receive.pattern.wanted.source = PeerId::any;
        const auto due =
            std::ranges::find_if(messages_, [&](auto &message) { return takes(receive, message); });
        CHECK(unexpected_.find(receive.pattern) == (due == messages_.end() ? nullptr : &*due));
        if (due == messages_.end()) {
            posted_.push(receive);
            return;
        }
        unexpected_.remove(*due);
        messages_.erase(due);
        receives_.pop_back();
    }

    void arrive()
    {
        Unexpected &message = messages_.emplace_back();
        message.envelope = envelope();
        const auto due =
            std::ranges::find_if(receives_, [&](auto &receive) { return takes(receive, message); });
        CHECK(posted_.find(message.envelope) == (due == receives_.end() ? nullptr : &*due));
        if (due == receives_.end()) {
            unexpected_.push(message);
            return;
        }
        posted_.remove(*due);
        receives_.erase(due);
        messages_.pop_back();
    }

    void cancel()
    {
        remove_any(receives_, posted_);
        remove_any(messages_, unexpected_);
    }

    void remove_any(auto &list, auto &queue)
    {
        if (list.empty())
            return;
        const auto chosen = std::next(list.begin(), static_cast<long>(random_() % list.size()));
        queue.remove(*chosen);
        list.erase(chosen);
    }

    std::mt19937_64 random_;
    std::uint64_t masks_;
    std::list<Posted> receives_;
    std::list<Unexpected> messages_;
    PostedQueue posted_;
    UnexpectedQueue unexpected_;
};

} // namespace

TEST(the_queues_agree_with_lists_for_few_masks_and_for_more_than_there_are_tables)
{
    for (std::uint64_t run = 0; run < 20; ++run)
        for (const std::uint64_t masks : {1U, 2U, 5U, 40U})
            Traffic(test::seed() + run, masks).run();
}
