// SPDX-License-Identifier: BSD-3-Clause
// Lets a listener learn that a stranger receives at its address, without remembering anything.
#pragma once

#include "reliable/connection.hpp"

namespace weft::reliable {

class Cookies {
public:
    explicit Cookies(const Options &options);

    JobKey::Proof make(const Pair &pair, const Path &from, const wire::Offer &offer) const;
    bool is_valid(const JobKey::Proof &cookie, const Pair &pair, const Path &from,
                  const wire::Offer &offer) const;

    /// Called when a connection begins, so that no join made before then can end or repeat it.
    void revoke(const Pair &pair) { ++generations_[bucket(pair)]; }

private:
    std::size_t bucket(const Pair &pair) const;
    auto statement(const Pair &pair, const Path &from, const wire::Offer &offer) const;

    JobKey secret_;
    /// Pairs share these. One whose cookie is revoked by another's connection is given a new one.
    std::array<std::uint32_t, 1024> generations_{};
};

} // namespace weft::reliable
