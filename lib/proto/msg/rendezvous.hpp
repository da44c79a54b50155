// SPDX-License-Identifier: BSD-3-Clause
// A message that waits at its sender until a receive matches it. The receiver then has its driver
// read the bytes, or, where that cannot be done, grants them.
#pragma once

#include "proto/connection.hpp"

namespace weft::proto {

// The sender.

/// False if the link has no room. The caller has checked the credit.
bool write_rts(Connection &connection, Send &send);

/// Enters a send that has its id in the RTS index.
void begin_rendezvous_send(Connection &connection, Send &send);
/// Removes the send from the RTS index, and releases its description.
void end_rendezvous_send(Send &send);

/// Null, with the connection failed, if the peer names a send that it was never told of.
Send *find_rendezvous_send(Connection &connection, wire::TransferId id);

void on_copy_invitation(Connection &connection, const wire::CopyInvitation &invite,
                        Bytes invitation);
void on_fin(Connection &connection, const wire::Fin &fin);

// The receiver.

void on_rts(Connection &connection, const wire::Label &label, const wire::Rts &rts,
            Bytes description);
void begin_rendezvous(Message &message, Receive &receive);

/// Tells the sender that its message is no longer needed, and then releases the record.
void send_fin(Message &message);

/// Each returns false if something is left for later.
bool start_reads(Connection &connection);
bool write_replies(Connection &connection);

// Both.

/// Hands a copy to the stage, which is not full.
void submit(Connection &connection, Operation &operation, link::Transfer &transfer);

/// Gives each copy in progress a step, and ends those that are over.
void run_rendezvous(Engine &engine);

// Rendezvous without remote reads: the receiver grants bytes, a window ahead of those that have
// come, and the sender streams them in packets.

// The receiver.

void queue_cts(Receive &receive);
/// False if the link has no room.
bool write_cts(Receive &receive);
void on_data(Connection &connection, const wire::Data &data, Bytes piece);
void on_placed(Connection &connection, const wire::Placed &placed);
/// The value of Placed::piece, for a `length` below 65,536. A peer can send such a frame too, but
/// it does not know the nonce.
inline std::uint64_t placed_piece(const Message &message, std::uint64_t offset, std::size_t length)
{
    return (std::uint64_t{message.nonce} << 32) + (offset << 16) + length;
}
/// The receive that has granted bytes of that message, or null.
Receive *find_granted(Connection &connection, wire::TransferId id);

// The sender.

void on_cts(Connection &connection, const wire::Cts &cts);
/// Returns false if granted bytes are left for later.
bool write_granted(Connection &connection);
/// Writes a packet of granted bytes. False if the link has no room.
bool write_data(Connection &connection, Send &send);

} // namespace weft::proto
