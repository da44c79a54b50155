// SPDX-License-Identifier: BSD-3-Clause
// The C ABI: workers, completion queues, counters and endpoints.
#include "api/entry.hpp"
#include "core/endpoint.hpp"
#include "progress/launch.hpp"
#include "runtime/text.hpp"
#include "wire/address.hpp"

using namespace weft;
using namespace weft::core;

namespace {

Result<std::unique_ptr<Worker>> open_worker(Runtime &runtime, const weft_worker_options &options)
{
    if (!options.job_key && options.job_key_length != 0)
        return Error{WEFT_ERR_INVALID, "`job_key` is null; that goes with a length of 0"};
    const JobKey key({static_cast<const char *>(options.job_key), options.job_key_length});
    auto worker = WEFT_TRY(Worker::open(runtime, {options.listen, options.flags, key}));
    WEFT_TRY(start_services(*worker, options.flags));
    return worker;
}

Result<std::unique_ptr<Endpoint>> open_endpoint(Runtime &runtime, const Endpoint::Options &options)
{
    if (options.worker) {
        const WorkerGuard guard(*options.worker);
        return Endpoint::open(runtime, options);
    }
    auto endpoint = WEFT_TRY(Endpoint::open(runtime, options));
    WEFT_TRY(start_services(endpoint->worker, options.own_worker.flags));
    return endpoint;
}

} // namespace

weft_status weft_worker_open(weft_runtime *runtime, const weft_worker_options *options,
                             weft_worker **worker)
{
    return guarded({runtime, worker}, [&]() -> Result<> {
        const weft_worker_options given = WEFT_TRY(read_options(options));
        return store_result(open_worker(unwrap(runtime), given), worker);
    });
}

weft_status weft_worker_close(weft_worker *worker)
{
    if (!worker || unwrap(worker).runtime.is_inherited())
        return WEFT_OK;
    return guarded([&]() -> Result<> {
        if (const WorkerGuard guard(unwrap(worker)); unwrap(worker).in_use())
            return Error{
                WEFT_ERR_BUSY,
                "the worker has endpoints, queues, counters or regions open; close them first"};
        delete &unwrap(worker);
        return {};
    });
}

size_t weft_worker_input(weft_worker *worker, rte_mbuf **packets, size_t count)
{
    return unless_forked(count, [&] {
        WorkerGuard guard(unwrap(worker));
        const std::size_t left = unwrap(worker).links.input({packets, count});
        // Or two waiters would wake each other for ever, by feeding.
        if (left == count)
            guard.wake_no_one();
        return left;
    });
}

void weft_worker_set_feeder(weft_worker *worker, weft_feeder *feeder, void *context)
{
    guarded([&] {
        const WorkerGuard guard(unwrap(worker));
        unwrap(worker).feeder = feeder;
        unwrap(worker).feeder_context = context;
        return WEFT_OK;
    });
}

weft_status weft_cq_open(weft_worker *worker, weft_cq **cq)
{
    return guarded({worker, cq}, [&] {
        const WorkerGuard guard(unwrap(worker));
        *cq = reinterpret_cast<weft_cq *>(new CompletionQueue(unwrap(worker), false));
        ++unwrap(worker).open_objects;
        return Result<>();
    });
}

weft_status weft_cq_close(weft_cq *cq)
{
    if (!cq || unwrap(cq).worker.runtime.is_inherited())
        return WEFT_OK;
    return guarded([&]() -> Result<> {
        const WorkerGuard guard(unwrap(cq).worker);
        if (unwrap(cq).bindings != 0 || unwrap(cq).owned_by_endpoint)
            return Error{WEFT_ERR_BUSY, "an endpoint uses the queue; close the endpoint first"};
        --unwrap(cq).worker.open_objects;
        delete &unwrap(cq);
        return {};
    });
}

size_t weft_poll(weft_cq *cq, weft_completion *completions, size_t capacity)
{
    return poll(cq, {completions, capacity});
}

weft_status weft_counter_open(weft_worker *worker, weft_counter **counter)
{
    return guarded({worker, counter}, [&] {
        const WorkerGuard guard(unwrap(worker));
        auto opened = std::make_unique<Counter>(Counter{{}, unwrap(worker)});
        unwrap(worker).all_counts.push_back(&opened->counts);
        *counter = reinterpret_cast<weft_counter *>(opened.release());
        ++unwrap(worker).open_objects;
        return Result<>();
    });
}

weft_status weft_counter_close(weft_counter *counter)
{
    if (!counter || unwrap(counter).worker.runtime.is_inherited())
        return WEFT_OK;
    return guarded([&]() -> Result<> {
        const WorkerGuard guard(unwrap(counter).worker);
        if (unwrap(counter).bindings != 0)
            return Error{WEFT_ERR_BUSY,
                         "an endpoint or a region uses the counter; close that first"};
        --unwrap(counter).worker.open_objects;
        std::erase(unwrap(counter).worker.all_counts, &unwrap(counter).counts);
        delete &unwrap(counter);
        return {};
    });
}

weft_counts weft_counter_poll(weft_counter *counter)
{
    return unless_forked(weft_counts{}, [&] {
        const WorkerGuard guard(unwrap(counter).worker);
        unwrap(counter).worker.progress();
        return unwrap(counter).counts;
    });
}

weft_status weft_endpoint_open(weft_runtime *runtime, const weft_endpoint_options *options,
                               weft_endpoint **endpoint)
{
    return guarded({runtime, endpoint}, [&]() -> Result<> {
        const weft_endpoint_options given = WEFT_TRY(read_options(options));
        constexpr std::uint64_t own_flags = WEFT_PEER_EVENT | WEFT_DATAGRAM | WEFT_OWN_NUMBER;
        WEFT_TRY(check_flags(given.flags, own_flags | Worker::all_flags, "an endpoint"));
        const Endpoint::Options chosen = {
            .worker = reinterpret_cast<Worker *>(given.worker),
            .own_worker = {given.listen, given.flags & Worker::all_flags},
            .send_queue = reinterpret_cast<CompletionQueue *>(given.send_cq),
            .recv_queue = reinterpret_cast<CompletionQueue *>(given.recv_cq),
            .counters = given.counters,
            .lend_limit = given.lend_limit,
            .lend_minimum = given.lend_minimum,
            .peer_events = (given.flags & WEFT_PEER_EVENT) != 0,
            .datagrams = (given.flags & WEFT_DATAGRAM) != 0,
            .context = given.context,
            .receiver = reinterpret_cast<Endpoint *>(given.receiver),
            .number =
                (given.flags & WEFT_OWN_NUMBER) != 0 ? std::optional(given.number) : std::nullopt,
        };
        return store_result(open_endpoint(unwrap(runtime), chosen), endpoint);
    });
}

weft_status weft_endpoint_close(weft_endpoint *endpoint)
{
    return weft_endpoint_close_quietly(endpoint, 0);
}

weft_status weft_endpoint_close_quietly(weft_endpoint *endpoint, uint32_t flags)
{
    if (!endpoint || unwrap(endpoint).worker.runtime.is_inherited())
        return WEFT_OK;
    return guarded([&]() -> Result<> {
        WEFT_TRY(check_flags(flags, WEFT_SEND | WEFT_RECV, "closing"));
        std::unique_ptr<Worker> own_worker; // It has to outlast the call.
        const WorkerGuard guard(unwrap(endpoint).worker);
        Result<> closed = close(unwrap(endpoint), flags);
        if (closed.error().status != WEFT_ERR_BUSY) {
            own_worker = std::move(unwrap(endpoint).own_worker);
            delete &unwrap(endpoint);
        }
        return closed;
    });
}

weft_status weft_endpoint_rebind_sends(weft_endpoint *endpoint, weft_cq *cq)
{
    return guarded({endpoint, cq}, [&] {
        const WorkerGuard guard(unwrap(endpoint).worker);
        return rebind_sends(unwrap(endpoint), unwrap(cq));
    });
}

weft_status weft_endpoint_bind_counters(weft_endpoint *endpoint, const weft_counters *counters)
{
    return guarded({endpoint, counters}, [&] {
        const WorkerGuard guard(unwrap(endpoint).worker);
        return unwrap(endpoint).bind_counters(*counters);
    });
}

weft_status weft_endpoint_drop_peer(weft_endpoint *endpoint, weft_peer peer)
{
    return guarded({endpoint}, [&]() -> Result<> {
        const WorkerGuard guard(unwrap(endpoint).worker);
        WEFT_TRY(unwrap(endpoint).worker.runtime.peers.address_of(PeerId{peer}));
        unwrap(endpoint).connections.drop(PeerId{peer});
        return {};
    });
}

void weft_endpoint_address(const weft_endpoint *endpoint, weft_address *address)
{
    *address = wire::encode(reinterpret_cast<const Endpoint *>(endpoint)->address());
}

weft_cq *weft_endpoint_cq(weft_endpoint *endpoint)
{
    return reinterpret_cast<weft_cq *>(&unwrap(endpoint).own_queue);
}

weft_worker *weft_endpoint_worker(weft_endpoint *endpoint)
{
    return reinterpret_cast<weft_worker *>(&unwrap(endpoint).worker);
}

weft_room weft_endpoint_room(weft_endpoint *endpoint, weft_peer peer)
{
    return unless_forked(weft_room{}, [&] {
        const WorkerGuard guard(unwrap(endpoint).worker);
        return unwrap(endpoint).room(PeerId{peer});
    });
}

weft_status weft_endpoint_path(weft_endpoint *endpoint, weft_peer peer, weft_path *path)
{
    return guarded({endpoint, path}, [&] {
        const WorkerGuard guard(unwrap(endpoint).worker);
        return write_record(unwrap(endpoint).path(PeerId{peer}), path);
    });
}
