// SPDX-License-Identifier: BSD-3-Clause
// Memory that a rank offers to its peers.
#pragma once

#include "ompi/osc/error.hpp"

#include <memory>
#include <utility>

namespace weft::ompi::osc {

/// A region as its peers know it. They name its bytes by their addresses at the owner.
struct Extent {
    std::uint64_t key = 0;
    std::uint64_t address = 0;
    std::uint64_t length = 0;

    std::uint64_t end() const { return address + length; }
};

/// An open region of the worker. An empty one takes nothing from the worker, and has the key 0.
class Region {
public:
    Region() = default;
    Region(void *memory, std::size_t length);
    Region(Region &&other) noexcept : extent_(std::exchange(other.extent_, {})) {}
    Region &operator=(Region &&other) noexcept
    {
        std::swap(extent_, other.extent_);
        return *this;
    }
    ~Region();

    const Extent &extent() const { return extent_; }

private:
    Extent extent_;
};

using Allocation = std::unique_ptr<void, void (*)(void *)>;

/// From the shared pool, where local peers reach it by loads and stores, or else from the heap.
Allocation allocate(std::size_t length);

} // namespace weft::ompi::osc
