// SPDX-License-Identifier: BSD-3-Clause
// What a local peer can write to: its ring, both sides' control words, the doorbells, and the
// directory of its regions.
#include "../shm/next_packet.hpp"
#include "scene.hpp"
#include "shm/ring_channel.hpp"

#include <fstream>

namespace weft::fuzz {
namespace {

/// Null unless that side has a ring to read.
shm::RingChannel *reading_end(const Scene &scene, Party party)
{
    auto *channel = dynamic_cast<shm::RingChannel *>(scene.channel_of(party));
    return channel && channel->is_established() ? channel : nullptr;
}

MutableBytes outbox_read_by(const shm::RingChannel &channel)
{
    return {reinterpret_cast<std::byte *>(&channel.reader.control()),
            shm::outbox_size(shm::min_ring)};
}

/// One that the victim is yet to read, with its header; or anywhere in the ring.
void damage_record(Scene &scene)
{
    const shm::RingChannel *channel = reading_end(scene, victim);
    if (!channel)
        return;
    MutableBytes target = outbox_read_by(*channel).subspan(shm::ring_offset);
    shm::RingReader ahead = channel->reader;
    for (unsigned count = scene.input.get() % 8U; count > 0; --count)
        if (const Bytes packet = next_packet(ahead); !packet.empty())
            target = {const_cast<std::byte *>(packet.data()) - shm::record_header,
                      packet.size() + shm::record_header};
    scene.input.damage(target);
}

/// Words that are in use lie at the start of their lines.
void damage_words(MutableBytes words, Input &input)
{
    const MutableBytes line = words.subspan(
        input.get() % (words.size() / shm::false_sharing_distance) * shm::false_sharing_distance);
    input.damage(line.first(32));
}

void damage_control(Scene &scene)
{
    if (const shm::RingChannel *channel = reading_end(scene, Party(scene.input.get() % 2)))
        damage_words(outbox_read_by(*channel).first(sizeof(shm::Control)), scene.input);
}

/// Of those links that are open when it is first called.
std::vector<MutableBytes> find_shared(std::string_view label)
{
    std::vector<MutableBytes> found;
    std::ifstream maps("/proc/self/maps");
    for (std::string line; std::getline(maps, line);) {
        char *rest = nullptr;
        const std::uintptr_t start = std::strtoull(line.c_str(), &rest, 16);
        if (line.find(label) != std::string::npos)
            found.emplace_back(reinterpret_cast<std::byte *>(start),
                               std::strtoull(rest + 1, nullptr, 16) - start);
    }
    EXPECT(!found.empty());
    return found;
}

/// What belongs to a link outlasts the scene, and is all zero when it is idle.
struct Lasting {
    std::vector<MutableBytes> doorbells = find_shared("memfd:weft-doorbell");
    std::vector<MutableBytes> directories = find_shared("memfd:weft-regions");
};

const Lasting &lasting()
{
    static const Lasting found =
        (Stage::of(Medium::shm), Stage::of(Medium::shm_without_cma), Lasting());
    return found;
}

void damage_doorbells(Scene &scene)
{
    const Input same = scene.input;
    for (const MutableBytes doorbell : lasting().doorbells)
        damage_words(doorbell.first(sizeof(shm::Doorbell)), scene.input = same);
}

MutableBytes listing_of(const link::RegionTableLayout &listings, std::uint64_t key)
{
    const auto *entry = &listings.entries[link::RegionTableLayout::first_place(key)];
    return {reinterpret_cast<std::byte *>(const_cast<link::RegionTableLayout::Entry *>(entry)),
            sizeof *entry};
}

void damage_listing(Scene &scene)
{
    const link::Channel *channel = scene.channel_of(victim);
    if (channel && channel->peer_regions.region_table)
        scene.input.damage(
            listing_of(*channel->peer_regions.region_table, scene.input.get() % User::regions));
}

constexpr Scene::Step ring_steps[] = {
    Scene::poll_one,
    Scene::let_time_pass,
    Scene::by_user<&User::send>,
    Scene::by_user<&User::receive>,
    Scene::by_user<&User::cancel>,
    Scene::by_user<&User::access>,
    Scene::by_user<&User::atomic>,
    Scene::by_user<&User::toggle_region>,
    Scene::by_user<&User::arm>,
    Scene::forge_frame,
    damage_record,
    damage_record,
    damage_control,
    damage_control,
    damage_doorbells,
    damage_listing,
};

void fuzz_rings(Input input)
{
    for (const MutableBytes directory : lasting().directories)
        for (std::uint64_t key = 0; key < User::regions; ++key)
            std::ranges::fill(
                listing_of(*reinterpret_cast<link::RegionTableLayout *>(directory.data()), key),
                std::byte{});
    Scene scene(input.get() % 2 == 0 ? Medium::shm : Medium::shm_without_cma, input);
    scene.connect();
    scene.play(ring_steps);
}

const Registration rings("rings", fuzz_rings);

} // namespace
} // namespace weft::fuzz
