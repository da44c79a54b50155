// SPDX-License-Identifier: BSD-3-Clause
// Reads, writes and atomics at their target. No step keeps a pointer into a region: each looks its
// key up again, so closing a region has nothing to wait for here.
#pragma once

#include "proto/connection.hpp"

namespace weft::proto {

/// The most that an access needs to be stashed at once.
inline std::size_t bytes_to_stash(const wire::Access &request)
{
    return request.is_atomic() ? std::size_t{2} * WEFT_MAX_ATOMIC : 0;
}

// For these two, reserve_for_arrival() has made sure of the memory.
void on_access(Connection &connection, const wire::Access &request, Bytes piece);
void on_access_data(Connection &connection, Bytes piece);

/// False if something is left for the next poll.
bool write_answers(Connection &connection);

/// For a connection that has failed.
void drop_services(Connection &connection);

} // namespace weft::proto
