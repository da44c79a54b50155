// SPDX-License-Identifier: BSD-3-Clause
#include "reliable/cookies.hpp"

namespace weft::reliable {
namespace {

std::string make_secret(const Options &options)
{
    const std::uint64_t words[] = {options.random(), options.random(), options.random()};
    return {reinterpret_cast<const char *>(words), sizeof words};
}

} // namespace

Cookies::Cookies(const Options &options) : secret_(make_secret(options)) {}

std::size_t Cookies::bucket(const Pair &pair) const
{
    const auto bytes = wire::pack(pair);
    const std::string_view text(reinterpret_cast<const char *>(bytes.data()), bytes.size());
    return std::hash<std::string_view>{}(text) % generations_.size();
}

auto Cookies::statement(const Pair &pair, const Path &from, const wire::Offer &offer) const
{
    return wire::pack(generations_[bucket(pair)], from.remote, from.port, offer);
}

JobKey::Proof Cookies::make(const Pair &pair, const Path &from, const wire::Offer &offer) const
{
    return secret_.prove(statement(pair, from, offer));
}

bool Cookies::is_valid(const JobKey::Proof &cookie, const Pair &pair, const Path &from,
                       const wire::Offer &offer) const
{
    return secret_.verify(statement(pair, from, offer), cookie);
}

} // namespace weft::reliable
