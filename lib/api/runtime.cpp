// SPDX-License-Identifier: BSD-3-Clause
// The C ABI: the runtime, the shared pool, addresses and peers.
#include "api/entry.hpp"
#include "rpc/server.hpp"
#include "runtime/eal.hpp"
#include "runtime/text.hpp"
#include "telemetry/worker_registry.hpp"
#include "wire/address.hpp"

#include <iterator>
#include <sstream>

using namespace weft;
using namespace weft::core;

namespace {

std::unique_ptr<Runtime> create_runtime(Configuration configuration)
{
    auto runtime = std::make_unique<Runtime>(std::move(configuration));
    runtime->monitor = std::make_unique<WorkerRegistry>(*runtime);
    runtime->open_rpc_server = [](Endpoint &endpoint) -> std::unique_ptr<InternalProtocol> {
        return std::make_unique<rpc::Server>(endpoint);
    };
    return runtime;
}

struct CommandLine {
    std::span<char *> eal;
    std::size_t consumed; ///< EAL's arguments, and the `--`.
};

CommandLine split(std::span<char *> arguments)
{
    const auto dashes = std::ranges::find(arguments, std::string_view("--"));
    const auto before = static_cast<std::size_t>(dashes - arguments.begin());
    if (dashes != arguments.end())
        return {arguments.first(before), before + 1};
    const bool all_eal = !arguments.empty() && arguments.front()[0] == '-';
    return all_eal ? CommandLine{arguments, before} : CommandLine{};
}

Result<std::unique_ptr<Runtime>> configure(std::span<char *const> arguments, auto &&start_with)
{
    const EalOptions options = EalOptions::from(arguments);
    // Before EAL: a mistake here leaves the one start that EAL allows unspent.
    Configuration configuration = WEFT_TRY(Configuration::from(options.devices));
    configuration.settings.hugepages = options.hugepages;
    WEFT_TRY(start_with(options));
    return create_runtime(std::move(configuration));
}

Result<std::unique_ptr<Runtime>> start(int &argc, char **&argv)
{
    if (argc < 1 || !argv)
        return Error{WEFT_ERR_INVALID, "the command line is empty; pass main's argc and argv"};
    const CommandLine line = split({argv + 1, static_cast<std::size_t>(argc - 1)});
    const auto start_with = [&](const EalOptions &options) { return start_eal(argv[0], options); };
    auto runtime = WEFT_TRY(configure(line.eal, start_with));
    argv[line.consumed] = argv[0];
    argv += line.consumed;
    argc -= static_cast<int>(line.consumed);
    return runtime;
}

Result<std::unique_ptr<Runtime>> open_or_join(const char *options)
{
    std::istringstream text(options);
    text.exceptions(std::ios::badbit); // Or a lack of memory would pass for their end.
    std::vector<std::string> words(std::istream_iterator<std::string>(text), {});
    if (!words.empty() && !words.front().starts_with('-'))
        return make_error(WEFT_ERR_INVALID, "{} is not an option; for example, --vdev=weft_udp0",
                          quote(words.front()));
    std::vector<char *> arguments(words.size());
    std::ranges::transform(words, arguments.begin(), [](std::string &word) { return word.data(); });
    return configure(arguments, join_or_start_eal);
}

Result<std::unique_ptr<Runtime>> attach(std::span<const char *const> devices)
{
    WEFT_TRY(check_eal_is_usable());
    if (std::ranges::count(devices, nullptr) != 0)
        return Error{WEFT_ERR_INVALID, "a device is null; give text such as \"weft_shm0\""};
    Configuration configuration =
        WEFT_TRY(Configuration::from(std::vector<std::string>(devices.begin(), devices.end())));
    return create_runtime(std::move(configuration));
}

Result<> require_no_workers(const Runtime &runtime)
{
    if (runtime.workers != 0)
        return Error{WEFT_ERR_BUSY, "the runtime has workers or endpoints open; close them first"};
    return {};
}

Result<PeerId> add_peer(Runtime &runtime, const weft_address &encoded)
{
    runtime.check_not_inherited();
    const Address address = WEFT_TRY(wire::decode(encoded));
    if (address.port == 0)
        return make_error(WEFT_ERR_INVALID,
                          "the peer {} has port 0; give the port that it listens on",
                          to_string(address));
    return runtime.peers.add(address);
}

} // namespace

weft_status weft_runtime_start(int *argc, char ***argv, weft_runtime **runtime)
{
    return guarded({argc, argv, runtime},
                   [&] { return store_result(start(*argc, *argv), runtime); });
}

weft_status weft_runtime_attach(const char *const *devices, size_t count, weft_runtime **runtime)
{
    return guarded({runtime, count == 0 ? runtime : static_cast<const void *>(devices)},
                   [&] { return store_result(attach({devices, count}), runtime); });
}

weft_status weft_runtime_open(const char *options, weft_runtime **runtime)
{
    return guarded({options, runtime},
                   [&] { return store_result(open_or_join(options), runtime); });
}

weft_status weft_runtime_set_job_key(weft_runtime *runtime, const void *key, size_t length)
{
    return guarded({runtime, key}, [&]() -> Result<> {
        unwrap(runtime).check_not_inherited();
        WEFT_TRY(require_no_workers(unwrap(runtime)));
        unwrap(runtime).settings.job_key = JobKey({static_cast<const char *>(key), length});
        return {};
    });
}

weft_status weft_runtime_close(weft_runtime *runtime)
{
    if (!runtime || unwrap(runtime).is_inherited())
        return WEFT_OK;
    return guarded([&]() -> Result<> {
        WEFT_TRY(require_no_workers(unwrap(runtime)));
        delete &unwrap(runtime);
        return {};
    });
}

weft_status weft_buffer_alloc(weft_runtime *runtime, size_t length, void **buffer)
{
    return guarded({runtime, buffer}, [&] {
        unwrap(runtime).check_not_inherited();
        return store_result(unwrap(runtime).shared_pool.allocate(length), buffer, std::identity());
    });
}

weft_status weft_buffer_free(weft_runtime *runtime, void *buffer)
{
    return guarded({runtime}, [&] {
        const bool ours = buffer && !unwrap(runtime).is_inherited();
        return ours ? unwrap(runtime).shared_pool.free(buffer) : Result<>();
    });
}

weft_status weft_address_parse(const char *text, weft_address *address)
{
    return guarded({text, address}, [&] {
        return store_result(resolve_address(text), address,
                            [](const Address &found) { return wire::encode(found); });
    });
}

weft_status weft_address_format(const weft_address *address, char text[WEFT_ADDRESS_TEXT])
{
    return guarded({address, text}, [&]() -> Result<> {
        const Address decoded = WEFT_TRY(wire::decode(*address));
        text[to_string(decoded).copy(text, WEFT_ADDRESS_TEXT - 1)] = '\0';
        return {};
    });
}

weft_status weft_peer_add(weft_runtime *runtime, const weft_address *address, weft_peer *peer)
{
    return guarded({runtime, address, peer}, [&] {
        return store_result(add_peer(unwrap(runtime), *address), peer,
                            [](PeerId added) { return static_cast<weft_peer>(added); });
    });
}

weft_status weft_peer_remove(weft_runtime *runtime, weft_peer peer)
{
    return guarded({runtime}, [&] {
        unwrap(runtime).check_not_inherited();
        return unwrap(runtime).peers.remove(PeerId{peer});
    });
}

weft_status weft_peer_address(weft_runtime *runtime, weft_peer peer, weft_address *address)
{
    return guarded({runtime, address}, [&] {
        return store_result(unwrap(runtime).peers.look_up(PeerId{peer}), address,
                            [](const Address &found) { return wire::encode(found); });
    });
}
