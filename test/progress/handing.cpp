// SPDX-License-Identifier: BSD-3-Clause
// Work that changes threads through rings: mail for a worker, and jobs for a stage's lcore.
#include "progress/lcores.hpp"

#include <poll.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include <thread>

using namespace weft;
using namespace weft::test;

namespace {

long page_faults_of_this_thread()
{
    rusage usage{};
    getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_minflt;
}

/// The share of a large message's pages that the polling thread was the first to write to.
double share_copied_by_poller(const std::vector<std::string> &devices)
{
    constexpr std::size_t length = 32 << 20;
    Runtime runtime = attach_to_lcores(devices);
    Worker worker = must(runtime.open_worker({.listen = "127.0.0.1:0"}));
    Endpoint sender = must(runtime.open_endpoint({.worker = &worker}));
    Endpoint receiver = must(runtime.open_endpoint({.worker = &worker}));
    const std::vector<std::byte> out = payload(length, 1);
    void *fresh = mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(fresh != MAP_FAILED);
    madvise(fresh, length, MADV_NOHUGEPAGE);
    const std::span in(static_cast<std::byte *>(fresh), length);

    const long before = page_faults_of_this_thread();
    CHECK(receiver.recv(in) &&
          sender.send(must(runtime.add_peer(receiver.address())), std::span(out)));
    must(next_of(runtime, receiver));
    must(next_of(runtime, sender));
    const long faults = page_faults_of_this_thread() - before;
    CHECK(holds(in, 1) && munmap(fresh, length) == 0);
    return static_cast<double>(faults) * getpagesize() / length;
}

} // namespace

TEST(threads_hand_a_worker_sends_through_its_mailbox)
{
    constexpr std::uint64_t threads = 3;
    constexpr std::uint64_t each = 2000;
    for (const std::uint64_t flags : {0ULL, WEFT_BACKGROUND, WEFT_THREAD_SAFE}) {
        Runtime runtime = attach_to_lcores({});
        Endpoint endpoint = must(runtime.open_endpoint({.flags = flags}));
        const Peer self = must(runtime.add_peer(endpoint.address()));
        const Mailbox mailbox = must(Mailbox::open(endpoint, 16));
        std::vector<std::vector<std::byte>> messages(threads * each);
        std::vector<std::jthread> posters;
        posters.reserve(threads);
        for (std::uint64_t thread = 0; thread < threads; ++thread) {
            posters.emplace_back([&, thread](const std::stop_token &stop) {
                for (std::uint64_t id = thread * each; id < (thread + 1) * each; ++id) {
                    messages[id] = payload(64, id);
                    while (mailbox.post(&messages[id], id).again() && !stop.stop_requested())
                        std::this_thread::sleep_for(50us);
                }
            });
        }

        std::array<std::uint64_t, threads> handed{};
        std::vector inboxes(messages.size(), Inbox(64));
        for (std::size_t received = 0; received < messages.size();) {
            const Completion done = must(next_of(runtime, endpoint));
            if (done.is_recv()) {
                CHECK(inboxes[done.tag].has(64, done.tag));
                ++received;
                continue;
            }
            CHECK(done.flags == WEFT_MAIL && done.data % each == handed.at(done.data / each)++);
            const std::span message(*static_cast<std::vector<std::byte> *>(done.context));
            CHECK(endpoint.recv(inboxes[done.data].room(), {.tag = done.data}));
            CHECK(endpoint.send(self, message, {.tag = done.data, .flags = WEFT_QUIET}));
        }
    }
}

TEST(mail_wakes_the_descriptor_and_forbids_sleep_until_it_is_read)
{
    for (const bool descriptor_first : {true, false}) {
        Runtime runtime = attach_to_lcores({});
        Endpoint endpoint = must(runtime.open_endpoint());
        if (descriptor_first)
            must(endpoint.descriptor());
        const Mailbox mailbox = must(Mailbox::open(endpoint, 1));
        pollfd asleep{must(endpoint.descriptor()), POLLIN, 0};
        for (std::uint64_t round = 0; round < 20; ++round) {
            while (!endpoint.arm() || poll(&asleep, 1, 0) != 0)
                endpoint.poll({});
            std::jthread([&] { std::ignore = mailbox.post(nullptr, round); }).join();
            CHECK_EQ(poll(&asleep, 1, 0), 1);
            for (int again = 0; again < 5; ++again)
                CHECK(!endpoint.arm());
            CHECK_EQ(must(next_of(runtime, endpoint)).data, round);
        }
    }
}

TEST(the_reader_of_the_last_post_may_close_at_once)
{
    Runtime runtime = attach_to_lcores({});
    for (std::uint64_t round = 0; round < 50; ++round) {
        Endpoint endpoint = must(runtime.open_endpoint());
        const std::jthread poster([round, mailbox = must(Mailbox::open(endpoint, 1))] {
            std::ignore = mailbox.post(nullptr, round);
        });
        CHECK_EQ(must(next_of(runtime, endpoint)).data, round);
        must(endpoint.close());
    }
}

TEST(a_full_mailbox_says_so_and_takes_turns_with_other_completions)
{
    Runtime runtime = attach_to_lcores({});
    Endpoint endpoint = must(runtime.open_endpoint());
    CHECK_CONTAINS(must_fail(Mailbox::open(endpoint, 0), WEFT_ERR_INVALID), "cannot hold 0 posts");
    must_fail(Mailbox::open(endpoint, ~std::size_t{0}), WEFT_ERR_INVALID);
    const Mailbox mailbox = must(Mailbox::open(endpoint, 100));
    must_fail(Mailbox::open(endpoint, 100), WEFT_ERR_BUSY);

    const Peer self = must(runtime.add_peer(endpoint.address()));
    for (int count = 0; count < 100; ++count)
        CHECK(mailbox.post(nullptr) && endpoint.send(self, std::span<char>()));
    for (int count = 0; mailbox.post(nullptr); ++count)
        CHECK(count < 100);
    CHECK(mailbox.post(nullptr).again());
    int mail = 0;
    for (int count = 0; count < 20; ++count)
        mail += must(next_of(runtime, endpoint)).is(WEFT_MAIL) ? 1 : 0;
    CHECK(mail == 10 && mailbox.post(nullptr));
}

TEST(a_placed_stage_does_its_copying_on_its_own_lcore)
{
    for (const auto &[link, key] : {std::pair{"weft_shm0", "rendezvous_lcore=1"},
                                    std::pair{"weft_shm0,cma=0", "reassembly_lcore=2"}}) {
        CHECK(share_copied_by_poller({link}) > 0.9);
        CHECK(share_copied_by_poller({link, fmt::format("weft_engine0,{}", key)}) < 0.5);
    }
}

TEST(a_stage_needs_a_spare_lcore_of_the_eal_set)
{
    const auto refusal = [](const std::string &keys) {
        return must_fail(attach_to_lcores({"weft_engine0," + keys}).open_worker(),
                         WEFT_ERR_INVALID);
    };
    CHECK_CONTAINS(refusal("reassembly_lcore=1,rendezvous_lcore=4"),
                   "rendezvous_lcore: lcore 4 is not in EAL's set (0,1,2,3)");
    CHECK_CONTAINS(refusal("reassembly_lcore=0"), "lcore 0 is the main lcore");
    CHECK_CONTAINS(
        must_fail(Runtime::attach({"weft_engine0,reassembly_lcore=x"}), WEFT_ERR_INVALID),
        "reassembly_lcore cannot be");

    // Both lcores were given back.
    Runtime runtime = attach_to_lcores({});
    must(launch(runtime, {}, [](Launched &) { return Result<>(); }));
}
