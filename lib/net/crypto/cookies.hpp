// SPDX-License-Identifier: BSD-3-Clause
// Lets a listener learn that a stranger receives at its address, without remembering anything.
#pragma once

#include "net/crypto/primitives.hpp"
#include "net/port.hpp"

namespace weft::net {

class Cookies {
public:
    explicit Cookies(const Random &random) : secret_(draw<Secret>(random)) {}

    /// For a hello or a join that came from there.
    wire::Tag make(const wire::Greeting &request, const FourTuple &from) const
    {
        const auto [of_worker, of_address] =
            buckets_of(request.worker, from, request.from, request.to);
        return mac(secret_,
                   wire::pack(generations_[of_worker], generations_[of_address], from.remote,
                              from.port, request.sender, request.worker, request.from, request.to));
    }

    /// Called when a connection begins, so that no join made before then, by that worker or at its
    /// address, can end or repeat it.
    void revoke(WorkerId worker, const FourTuple &at, EndpointIndex remote, EndpointIndex local)
    {
        for (const std::size_t bucket : buckets_of(worker, at, remote, local))
            ++generations_[bucket];
    }

private:
    static constexpr std::size_t buckets = 2039; // A prime, so that all bits of an address count.

    static std::array<std::size_t, 2> buckets_of(WorkerId worker, const FourTuple &at,
                                                 EndpointIndex remote, EndpointIndex local)
    {
        const std::uint64_t endpoints = 31 * std::uint64_t(remote) + 97 * std::uint64_t(local);
        return {(std::uint64_t(worker) + endpoints) % buckets,
                (wire::fold(at.remote) + at.port + endpoints) % buckets};
    }

    Secret secret_;
    /// Peers share these. One whose cookie is revoked by another's connection is given a new one.
    std::array<std::uint32_t, buckets> generations_{};
};

} // namespace weft::net
