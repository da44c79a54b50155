// SPDX-License-Identifier: BSD-3-Clause
// MPI's typed buffers as runs of bytes.
#pragma once

#include "ompi/compat.h"

#include <ompi/datatype/ompi_datatype.h>

#include <cstddef>
#include <cstdint>

namespace weft::ompi {

struct Buffer {
    const void *base; ///< Null for MPI_BOTTOM.
    std::size_t count;
    ompi_datatype_t *type;

    std::size_t length() const { return count * type->super.size; }

    bool is_contiguous() const
    {
        const auto flags = type->super.flags;
        return (flags & OPAL_DATATYPE_FLAG_NO_GAPS) != 0 || length() == 0 ||
               (count == 1 && (flags & OPAL_DATATYPE_FLAG_CONTIGUOUS) != 0);
    }

    /// The first byte, if it is contiguous.
    void *start() const
    {
        return reinterpret_cast<void *>(reinterpret_cast<std::intptr_t>(base) +
                                        type->super.true_lb);
    }
};

/// The packed copy of a buffer, for as long as a message is in flight. Each `for_` call returns the
/// copy, or null if there is no room for it.
class Staging {
public:
    void *for_send(const Buffer &source);
    /// In the space that MPI_Buffer_attach gave.
    void *for_buffered_send(const Buffer &source);
    [[gnu::noinline]] void *for_receive(Buffer destination);

    /// Unpacks so many bytes if it is a receive's, and frees the copy if there is one.
    void finish(std::size_t received)
    {
        if (use_ != Use::none) [[unlikely]]
            unpack_and_free(received);
    }

private:
    enum class Use : std::uint8_t { none, send, buffered_send, receive };

    void *hold(void *bytes, Use use);
    [[gnu::noinline]] void unpack_and_free(std::size_t received);

    Use use_ = Use::none;
    void *bytes_;
    Buffer destination_;
};

} // namespace weft::ompi
