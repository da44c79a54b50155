// SPDX-License-Identifier: BSD-3-Clause
#include "net/path/path_mtu.hpp"

#include "net/buffers.hpp"

#include <algorithm>

namespace weft::net {
namespace {

// One lost probe may be chance. A size that has passed before takes more to give up.
constexpr unsigned failures_for_too_big = 4;
constexpr unsigned failures_for_narrowed = 8;
constexpr std::size_t close_enough = 16;

} // namespace

void PathMtu::start(std::size_t ceiling)
{
    ceiling_ = std::clamp(ceiling, min_datagram, max_datagram);
    search_again();
}

void PathMtu::on_passed(std::size_t length)
{
    if (length > bound_)
        return;
    size_ = std::max(size_, length);
    if (length >= candidate_)
        try_next();
}

void PathMtu::on_too_big(std::size_t fits)
{
    fits = std::max(fits, min_datagram);
    if (fits >= bound_)
        return;
    bound_ = fits;
    size_ = std::min(size_, fits);
    try_size(size_ < fits ? fits : 0);
}

void PathMtu::doubt()
{
    if (size_ > min_datagram && candidate_ != size_)
        try_size(size_);
}

void PathMtu::search_again()
{
    if (candidate_ != 0 || size_ == ceiling_)
        return;
    bound_ = ceiling_;
    try_size(ceiling_);
}

void PathMtu::on_probe_lost()
{
    probe_number_ = 0;
    if (++failures_ < (candidate_ == size_ ? failures_for_narrowed : failures_for_too_big))
        return;
    bound_ = candidate_ - 1;
    if (size_ > bound_)
        size_ = min_datagram;
    try_next();
}

void PathMtu::try_size(std::size_t candidate)
{
    candidate_ = candidate;
    probe_number_ = 0;
    failures_ = 0;
}

void PathMtu::try_next()
{
    if (size_ < ethernet_datagram && ethernet_datagram <= bound_)
        try_size(ethernet_datagram);
    else
        try_size(bound_ - size_ > close_enough ? (size_ + bound_) / 2 : 0);
}

} // namespace weft::net
