// SPDX-License-Identifier: BSD-3-Clause
// The target's side of an access, as the pieces that Weft's operations can name.
#pragma once

#include "ompi/osc/window.hpp"
#include "ompi/pml/buffer.hpp"

#include <opal/datatype/opal_convertor.h>

namespace weft::ompi::osc {

/// As an MPI call gives it.
struct TargetBuffer {
    int rank;
    std::ptrdiff_t displacement;
    std::size_t count;
    ompi_datatype_t *type;

    std::size_t length() const { return count * type->super.size; }
};

/// Adjacent bytes in one region.
struct Piece {
    Place place;
    std::size_t offset; ///< In the packed data.
    std::size_t length;
};

/// Walks the runs of adjacent bytes in a buffer, in its datatype's order, and touches none.
class RunCursor {
public:
    explicit RunCursor(const Buffer &buffer);
    RunCursor(const RunCursor &) = delete;
    RunCursor &operator=(const RunCursor &) = delete;
    ~RunCursor();

    iovec next();

private:
    opal_convertor_t convertor_;
    std::array<iovec, 64> runs_;
    std::span<const iovec> unread_;
};

/// The first `length` bytes of a TargetBuffer. The constructor throws unless the window has them
/// all, so that a wrong access changes nothing.
class RemoteBuffer {
public:
    RemoteBuffer(Window &window, const TargetBuffer &target, std::size_t length);

    void for_each_piece(auto &&visit) const
    {
        std::optional<RunCursor> cursor;
        iovec run = {buffer_.start(), buffer_.is_contiguous() ? length_ : 0};
        for (std::size_t offset = 0; offset < length_;) {
            if (run.iov_len == 0)
                run = (cursor ? *cursor : cursor.emplace(buffer_)).next();
            // A run may span several attached buffers.
            const auto address = reinterpret_cast<std::uintptr_t>(run.iov_base);
            const Extent &extent = extent_with(address);
            const std::size_t length =
                std::min({run.iov_len, length_ - offset, extent.end() - address});
            visit(Piece{{peer_, extent.key, address}, offset, length});
            offset += length;
            run = {reinterpret_cast<void *>(address + length), run.iov_len - length};
        }
    }

    /// For the operation whose bytes end at that offset. All but the last may share a packet.
    std::uint32_t flags_for(std::size_t end) const { return end < length_ ? WEFT_MORE : 0; }

private:
    const Extent &extent_with(std::uint64_t address) const
    {
        const auto found = std::ranges::partition_point(
            extents_, [&](const Extent &extent) { return extent.end() <= address; });
        require(found != extents_.end() && found->address <= address, MPI_ERR_RMA_RANGE);
        return *found;
    }

    weft_peer peer_;
    Buffer buffer_; ///< With the target's addresses.
    std::size_t length_;
    std::shared_ptr<const Table> table_;
    std::span<const Extent> extents_;
};

} // namespace weft::ompi::osc
