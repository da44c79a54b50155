// SPDX-License-Identifier: BSD-3-Clause
// What a connected peer sends over a network: datagrams, frames and RDMA notices. Also Ethernet.
#include "ethernet.hpp"
#include "scene.hpp"

namespace weft::fuzz {
namespace {

constexpr Scene::Step packet_steps[] = {
    Scene::poll_one,
    Scene::let_time_pass,
    Scene::by_user<&User::send>,
    Scene::by_user<&User::receive>,
    Scene::by_user<&User::peek>,
    Scene::by_user<&User::claim>,
    Scene::by_user<&User::cancel>,
    Scene::by_user<&User::access>,
    Scene::by_user<&User::atomic>,
    Scene::by_user<&User::toggle_region>,
    Scene::by_user<&User::collective>,
    Scene::by_user<&User::report>,
    Scene::forge_frame,
    Scene::forge_frame,
    Scene::begin_transfer,
    Scene::forge_notice,
    Scene::by_network<&Network::damage>,
    Scene::by_network<&Network::forge>,
    Scene::by_network<&Network::mishandle>,
    Scene::by_network<&Network::bounce>,
};

/// Both users are honest, and whoever is between them lacks the job key.
constexpr Scene::Step keyless_steps[] = {
    Scene::poll_one,
    Scene::by_user<&User::send>,
    Scene::by_user<&User::receive>,
    Scene::begin_transfer,
    Scene::by_network<&Network::damage_sealed>,
    Scene::by_network<&Network::damage_sealed>,
    Scene::by_network<&Network::bounce>,
};

void fuzz_packets(Input input)
{
    const unsigned choice = input.get() % 8;
    if (choice == 7)
        return fuzz_ethernet(input);
    const bool is_keyless = choice > unsigned(Medium::plain);
    Scene scene(is_keyless ? Medium::encrypted : Medium(choice), input);
    scene.connect();
    if (is_keyless)
        scene.play_unharmed(keyless_steps);
    else
        scene.play(packet_steps);
}

const Registration packets("packets", fuzz_packets);

} // namespace
} // namespace weft::fuzz
