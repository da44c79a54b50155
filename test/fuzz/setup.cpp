// SPDX-License-Identifier: BSD-3-Clause
// How peers meet: the network's handshake, the pairing of RDMA queues, shared memory's hello, and
// the requests of connected endpoints.
#include "api/entry.hpp"
#include "scene.hpp"
#include "shm/shm_channel.hpp"

#include <sys/mman.h>

namespace weft::fuzz {
namespace {

/// Each kind of thing that may come in place of a piece of shared memory.
Descriptor made_up_file(Input &input)
{
    const unsigned choice = input.get() % 8;
    if (choice == 7)
        return Descriptor(memfd_create("unsealed", MFD_CLOEXEC));
    if (choice == 6)
        return shm::watch_process(getpid());
    const std::size_t sizes[] = {shm::outbox_size(shm::min_ring), sizeof(shm::Doorbell),
                                 sizeof(link::RegionTableLayout), input.number() % (1 << 20)};
    Descriptor file = *create_memory_file("made-up", sizes[choice % 4]);
    if (const Result<Mapping> mapping = Mapping::shared(file); mapping && choice >= 4)
        input.damage(mapping->bytes());
    return file;
}

void expect_hello_reads_back(Bytes bytes, const JobKey &key)
{
    const Result<shm::Hello> hello = shm::decode(bytes, key, geteuid());
    if (!hello || hello->verdict != shm::Verdict::welcome)
        return expect_explained((hello ? explain(hello->verdict, 0) : hello.error()).message);
    const std::vector<std::byte> again = encode(*hello, key, geteuid());
    EXPECT(encode(*shm::decode(again, key, geteuid()), key, geteuid()) == again);
}

/// They stay open to the end of the scene, unless they are replaced.
std::array<Descriptor, 2> callers;

/// A third party calls the victim in the liar's name, or in any other.
void forge_hello(Scene &scene)
{
    if (scene.stage.medium < Medium::shm)
        return;
    Input &input = scene.input;
    const auto address = [&](Party party) {
        return core::unwrap(scene.stage.hosts[party].worker).links.address(EndpointIndex{});
    };
    const unsigned choice = input.get();
    const JobKey key((choice & 1) != 0 ? "key" : "");
    std::vector<std::byte> bytes = encode(shm::Hello{.has_process = (choice & 2) != 0,
                                                     .has_pool = (choice & 4) != 0,
                                                     .from = address(liar)},
                                          key, geteuid());
    input.damage(bytes);
    if ((choice & 8) != 0)
        bytes.resize(input.get());
    expect_hello_reads_back(bytes, key);

    std::vector<Descriptor> files(input.get() % 8U);
    std::vector<int> numbers;
    numbers.reserve(files.size());
    for (Descriptor &file : files)
        numbers.push_back((file = made_up_file(input)).get());
    Descriptor &caller = callers[choice / 16 % 2];
    caller = *shm::dial_socket(shm::socket_name(address(victim).port, EndpointIndex{}, false));
    shm::send_message(caller, bytes, numbers);
    if ((choice & 32) != 0)
        caller = {};
}

constexpr Scene::Step setup_steps[] = {
    Scene::poll_one,
    Scene::let_time_pass,
    Scene::by_user<&User::send>,
    Scene::by_user<&User::receive>,
    Scene::by_user<&User::access>,
    Scene::by_user<&User::connect>,
    Scene::by_user<&User::answer>,
    Scene::by_user<&User::shut_down>,
    Scene::by_user<&User::report>,
    Scene::forge_frame,
    Scene::forge_notice,
    Scene::by_network<&Network::damage>,
    Scene::by_network<&Network::mishandle>,
    Scene::by_network<&Network::bounce>,
    Scene::by_network<&Network::falsify_offer>,
    forge_hello,
};

void fuzz_setup(Input input)
{
    Scene scene(Medium(input.get() % (unsigned(Medium::shm) + 1)), input);
    scene.play(setup_steps);
    callers = {};
}

const Registration setup("setup", fuzz_setup);

} // namespace
} // namespace weft::fuzz
