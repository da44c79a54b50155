// SPDX-License-Identifier: BSD-3-Clause
// A page list at its initiator. Its request is one part of a SplitAccess. The other parts are the
// transfer of its bytes (list_transfer.hpp), or the reads or writes that a card does in its place.
#pragma once

#include "proto/rma/page_list.hpp"
#include "proto/send.hpp"

#include <optional>

namespace weft::proto {

struct ListAccess final : PageList {
    /// The next bytes that are contiguous on both sides.
    struct Piece {
        MutableBytes local;
        std::uint64_t offset;
    };

    /// Some must be left.
    Piece take_piece(std::size_t longest);
    /// Where in the extent the next piece is likely to start.
    std::uint64_t next_in_extent() const;
    bool has_pieces() const { return taken_ < size(); }
    void transfer_ended(Connection &connection, Status status) override;

    SplitAccess *whole = nullptr;
    std::vector<weft_range> ranges;
    weft_range extent{}; ///< From the lowest byte of any range to the highest.

    enum class Stage : std::uint8_t { unsent, locating, offloading, transferring };
    Stage stage = Stage::unsent;

private:
    std::size_t taken_ = 0;
    std::size_t next_range_ = 0;
    std::uint64_t taken_of_range_ = 0;
};

inline ListAccess &list_of(const RmaRequest &access) { return *whole_of(access).list; }

/// Copies some more to or from the extent, which is mapped here. True once all is copied.
bool copy_list_directly(RmaRequest &access, std::byte *mapped);

/// For the oldest of the backlog. Empty if its request is to be sent.
std::optional<Step> offload_list(Connection &connection, RmaRequest &access);

/// For a request whose ranges have all been written. False if it has to be called again.
bool offer_list(Connection &connection, RmaRequest &access);

/// reserve_for_arrival() has made sure of the memory.
void on_list_read_rts(Connection &connection, wire::TransferId id);

/// False if the answer cannot be right for that list.
bool accept_list_ack(RmaRequest &access, Status status, Bytes tail);

} // namespace weft::proto
