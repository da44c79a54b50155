// SPDX-License-Identifier: BSD-3-Clause
// The cost of matching, the ring and the pools, each alone on one core.
#include "../shm/next_packet.hpp"
#include "match/posted_queue.hpp"
#include "match/unexpected_queue.hpp"
#include "runtime/eal.hpp"
#include "runtime/pool.hpp"
#include "runtime/shared_pool.hpp"

#include <benchmark/benchmark.h>

#include <cstdio>
#include <vector>

using namespace weft;

namespace {

constexpr PeerId source = make_peer_id(0, 1);

std::size_t argument(const benchmark::State &state)
{
    return static_cast<std::size_t>(state.range(0));
}

/// A receive is posted and matched, behind this many others.
void match_posted(benchmark::State &state)
{
    match::PostedQueue queue;
    std::vector<match::Posted> receives(argument(state) + 1);
    for (std::uint64_t tag = 0; match::Posted & receive : receives) {
        receive.pattern = {{tag++, source}, 0};
        queue.push(receive);
    }
    for ([[maybe_unused]] auto step : state) {
        match::Posted *found = queue.find({argument(state), source});
        queue.remove(*found);
        queue.push(*found);
        benchmark::ClobberMemory();
    }
}
BENCHMARK(match_posted)->Arg(0)->Arg(100)->Arg(100'000);

/// A message waits and is matched, behind this many others.
void match_unexpected(benchmark::State &state)
{
    match::UnexpectedQueue queue;
    std::vector<match::Unexpected> messages(argument(state) + 1);
    for (std::uint64_t tag = 0; match::Unexpected & message : messages) {
        message.envelope = {tag++, source};
        queue.push(message);
    }
    for ([[maybe_unused]] auto step : state) {
        match::Unexpected *found = queue.find({{argument(state), PeerId::any}, 0});
        queue.remove(*found);
        queue.push(*found);
        benchmark::ClobberMemory();
    }
}
BENCHMARK(match_unexpected)->Arg(0)->Arg(100)->Arg(100'000);

/// A packet of this many bytes is copied in and out.
void ring_round_trip(benchmark::State &state)
{
    const Mapping memory = *Mapping::anonymous(shm::outbox_size(256 << 10), {});
    shm::RingWriter writer(memory.bytes());
    shm::RingReader reader(memory.bytes());
    std::vector<std::byte> bytes(argument(state));
    for ([[maybe_unused]] auto step : state) {
        if (writer.room().size() < bytes.size())
            writer.refresh();
        copy_bytes(writer.room().data(), bytes.data(), bytes.size());
        writer.publish(bytes.size());
        copy_bytes(bytes.data(), next_packet(reader).data(), bytes.size());
        if (reader.should_release())
            reader.release();
    }
    state.SetBytesProcessed(state.iterations() * state.range(0));
}
BENCHMARK(ring_round_trip)->Arg(16)->Arg(256)->Arg(4096);

/// This many blocks are taken, and then given back.
void pool_blocks(benchmark::State &state)
{
    Pool pool(232, Placement::here(true));
    std::vector<void *> blocks(argument(state));
    for ([[maybe_unused]] auto step : state) {
        for (void *&block : blocks)
            benchmark::DoNotOptimize(block = pool.take());
        for (void *block : blocks)
            pool.give_back(block);
    }
    state.SetItemsProcessed(state.iterations() * state.range(0));
}
BENCHMARK(pool_blocks)->Arg(1)->Arg(4096);

void shared_pool_buffer(benchmark::State &state)
{
    SharedPool pool(1 << 30);
    for ([[maybe_unused]] auto step : state)
        benchmark::DoNotOptimize(pool.free(*pool.allocate(argument(state))));
}
BENCHMARK(shared_pool_buffer)->Arg(4096);

} // namespace

int main(int argc, char **argv)
{
    benchmark::Initialize(&argc, argv);
    if (const Result<> started = start_eal(argv[0], EalOptions::from({})); !started) {
        std::fprintf(stderr, "%s\n", started.error().message.c_str());
        return 1;
    }
    return benchmark::RunSpecifiedBenchmarks() == 0 ? 1 : 0;
}
