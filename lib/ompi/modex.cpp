// SPDX-License-Identifier: BSD-3-Clause
#include "ompi/modex.hpp"

#include "ompi/context.hpp"
#include "ompi/lost_peers.hpp"

#include <unistd.h>

#include <atomic>
#include <cstring>

namespace weft::ompi {
namespace {

constexpr const char *address_key = "weft.address";
constexpr const char *secret_key = "weft.secret";

Error launcher_failure()
{
    return {WEFT_ERR_RESOURCE, "the launcher did not pass on this rank's data; use one with PMIx"};
}

bool put(const char *key, auto value)
{
    int result = OPAL_SUCCESS;
    OPAL_MODEX_SEND_STRING(result, WEFT_MODEX_GLOBAL, const_cast<char *>(key), &value,
                           sizeof value);
    return result == OPAL_SUCCESS;
}

template <typename Value>
std::optional<Value> get(const char *key, opal_process_name_t process)
{
    int result = OPAL_SUCCESS;
    std::uint8_t *bytes = nullptr;
    std::size_t size = 0;
    OPAL_MODEX_RECV_STRING(result, key, &process, &bytes, &size);
    std::optional<Value> value;
    if (result == OPAL_SUCCESS && size == sizeof(Value))
        std::memcpy(&value.emplace(), bytes, size);
    std::free(bytes);
    return value;
}

Result<JobSecret> secret_of(opal_jobid_t job)
{
    if (const auto secret = get<JobSecret>(secret_key, {.jobid = job, .vpid = 0}))
        return *secret;
    return Error{WEFT_ERR_UNREACHABLE, "the launcher has no job key from rank 0; give "
                                       "`--mca pml weft` to every rank, and to a spawning job"};
}

Result<JobSecret> choose_secret()
{
    if (opal_jobid_t parent = 0; find_parent_job(&parent))
        return secret_of(parent);
    JobSecret secret;
    if (getentropy(secret.data(), secret.size()) != 0)
        return Error{WEFT_ERR_RESOURCE, "cannot draw a job key; allow the getrandom system call"};
    return secret;
}

} // namespace

// A worker needs its key before it has an address, so the key takes an exchange of its own.
Result<JobSecret> agree_on_secret()
{
    if (own_name().vpid != 0)
        return exchange_modex() ? secret_of(own_name().jobid) : launcher_failure();
    const JobSecret secret = WEFT_TRY(choose_secret());
    // A lone process may have no launcher.
    if (put(secret_key, secret) &&
        (ompi_proc_world_size() == 1 || (commit_modex() && exchange_modex())))
        return secret;
    return launcher_failure();
}

Result<> publish(const weft_address &address)
{
    return put(address_key, address) ? Result<>() : launcher_failure();
}

std::optional<weft_peer> peer_of(ompi_proc_t &proc)
{
    const std::atomic_ref known(proc.proc_endpoints[OMPI_PROC_ENDPOINT_TAG_PML]);
    if (void *handle = known.load(std::memory_order_acquire))
        return reinterpret_cast<weft_peer>(handle);

    const auto address = get<weft_address>(address_key, proc.super.proc_name);
    if (!address) {
        report(WEFT_ERR_UNREACHABLE, "the launcher has no address of a peer; give "
                                     "`--mca pml weft` to every job that connects to this one");
        return std::nullopt;
    }
    weft_peer peer = WEFT_ANY_PEER;
    if (const Status status = weft_peer_add(context.runtime, &*address, &peer); status != WEFT_OK) {
        report(status);
        return std::nullopt;
    }
    lost_peers.forget(peer, proc.super.proc_name);
    known.store(reinterpret_cast<void *>(peer), std::memory_order_release);
    return peer;
}

} // namespace weft::ompi
