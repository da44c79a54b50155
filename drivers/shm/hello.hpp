// SPDX-License-Identifier: BSD-3-Clause
// The one message that each side of a connection sends over its socket.
//
//   magic (4)  oldest version (2)  newest version (2)  verdict (1)  doorbell bit (1)
//   has process (1)  has pool (1)  incarnation (8)  serial (8)
//   the incarnation's address (8)  IP (16)  port (2)  context (2)
//   proof of the job key (16)
//   and only to another network namespace:  host id  IPs (16 each)
//
// With it come the descriptors: outbox, doorbell, and if it says so a pidfd, and the shared pool
// with the table of its regions. A refusal has none. The fields up to the verdict stay the same
// in every version.
#pragma once

#include "runtime/address.hpp"
#include "runtime/job_key.hpp"
#include "shm/socket.hpp"

namespace weft::shm {

enum class Verdict : std::uint8_t { welcome, other_version, other_key, other_user, no_resources };

/// How other network namespaces name a worker.
struct Origin {
    static constexpr std::size_t max_ips = 32;

    HostId host;
    std::vector<Ip> ips;
};

struct Hello {
    Verdict verdict = Verdict::welcome;
    std::uint8_t doorbell_bit = 0;
    bool has_process = false;
    bool has_pool = false;
    std::uint64_t incarnation = 0;
    std::uint64_t serial = 0; ///< Of the connection, among those of that incarnation.
    /// Where the incarnation lies in the sender's memory, for probing. 0: make no kernel copies.
    std::uint64_t probe_address = 0;
    Address from;
    Origin origin = {}; ///< Empty within one namespace.
};

/// The proof covers the sender's user, which the kernel vouches for, so no other can replay it.
std::vector<std::byte> encode(const Hello &hello, const JobKey &key, uid_t sender);

/// A hello that we must refuse comes back with the verdict that says why, as a refusal does.
/// Without a key, that includes any from another user.
Result<Hello> decode(Bytes bytes, const JobKey &key, uid_t sender);

/// For a verdict other than welcome.
Error explain(Verdict verdict, uid_t peer);

} // namespace weft::shm
