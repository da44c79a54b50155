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

TEST(receives_are_found_by_context_and_by_source_as_the_queue_grows_and_shrinks)
{
    struct Receive : Posted {
        std::uint64_t context;
    };
    const auto context_of = [](const Posted &at) {
        return static_cast<const Receive &>(at).context;
    };
    std::mt19937_64 random(test::seed());
    const auto any_source = [&] { return make_peer_id(std::uint32_t(random() % 300), 1); };
    std::list<Receive> all;
    PostedQueue queue;
    const auto remove = [&](Posted &receive) {
        queue.remove(receive);
        CHECK_EQ(std::erase_if(all, [&](const Receive &each) { return &each == &receive; }), 1U);
    };
    for (int step = 0; step < 12'000; ++step) {
        // Some contexts come twice, and there are more masks than tables.
        const std::uint64_t context = random() % 1500;
        for (int left = step / 2000 % 2 == 0 ? 2 : 0; left > 0; --left) {
            Receive &receive = all.emplace_back();
            receive.pattern = {{random() % 64, any_source()}, random() % 12};
            receive.context = random() % 1500;
            queue.push(receive);
        }
        if (Posted *matched = queue.find({random() % 64, any_source()}))
            remove(*matched);
        Posted *found = queue.find_context(context, context_of);
        CHECK(found ? context_of(*found) == context
                    : std::ranges::count(all, context, &Receive::context) == 0);
        if (found)
            remove(*found);
        if (step % 4 != 0)
            continue;
        const PeerId source = any_source();
        const auto names_it = [&](const Posted &at) { return at.pattern.wanted.source == source; };
        queue.end_all_from(source, [&](Posted &receive) {
            CHECK(names_it(receive));
            remove(receive);
        });
        CHECK(std::ranges::none_of(all, names_it));
    }
}

TEST(the_queues_agree_with_lists_for_few_masks_and_for_more_than_there_are_tables)
{
    for (std::uint64_t run = 0; run < 20; ++run)
        for (const std::uint64_t masks : {1U, 2U, 5U, 40U})
            Traffic(test::seed() + run, masks).run();
}
