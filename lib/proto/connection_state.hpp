// SPDX-License-Identifier: BSD-3-Clause
// The parts of a Connection: what it sends, what it receives, its RMA, its liveness and its
// statistics. Its credit is in credit/credit.hpp.
#pragma once

#include "link/region_table.hpp"
#include "proto/operation.hpp"
#include "runtime/clock.hpp"

#include <optional>
#include <unordered_map>
#include <vector>

namespace weft::proto {

struct SentCounts {
    std::uint64_t eager = 0;
    std::uint64_t segmented = 0;
    std::uint64_t read = 0;
    std::uint64_t granted = 0;
    std::uint64_t rma = 0;
    std::uint64_t atomics = 0;

    /// The messages that were reported complete without an answer from the receiver.
    std::uint64_t unanswered() const { return eager + segmented + granted; }
};

/// How far the peer has confirmed our messages. Each number is a SentCounts::unanswered().
struct Confirmations {
    std::uint64_t asked = 0;
    std::uint64_t answered = 0;
    bool must_ask = false;             ///< A Confirm is yet to be written.
    std::optional<std::uint64_t> owed; ///< To the peer.
};

/// Sends and RMA requests wait in `backlog`. A send may then pass through the other lists, in
/// order.
struct TxState {
    List<Outgoing, Operation> backlog; ///< Not yet begun, in order; the first may be in segments.
    std::size_t backlog_length = 0;
    List<Send, Operation> awaiting;   ///< The RTS has left; the receiver moves next.
    List<Send, Operation> streaming;  ///< A CTS has granted bytes that are yet to be written.
    List<Send, Operation> confirming; ///< All bytes have left, and the peer is yet to confirm them.
    List<Send, Operation> lent;       ///< Finished, but the channel may still read its buffer.
    List<Send, Operation> revoked;    ///< No one waits for these.
    bool owes_withdrawals = false;    ///< Some of `awaiting` or `revoked` may owe one.
    std::uint64_t lent_until = 0;     ///< As from link::Channel::lend.
    std::uint64_t returned_until = 0; ///< As to link::BulkSink::on_returned.
    Confirmations confirmations;
    std::uint64_t failures = 0;        ///< Of operations that every fence in the backlog follows.
    bool is_paused = false;            ///< As link::Events::paused.
    bool peer_stopped_reading = false; ///< The peer reads no more messages, so none is written.
    bool held_back = false; ///< An inject found the link full since the last liveness scan.
    std::size_t turn = 0;   ///< Which of the transmit stage's writers goes first.
    std::uint64_t next_transfer = 0; ///< The id of the next rendezvous.
    std::uint64_t marked = 0;        ///< SentCounts::unanswered() when the channel was last marked.
};

/// Messages from the peer that take more than one frame.
struct RxState {
    using Messages = List<Message, match::Unexpected>;

    std::size_t segments_due = 0;       ///< Bytes still to come of a segmented message.
    Message *assembling = nullptr;      ///< That message, unless it was discarded.
    std::size_t reassembling = 0;       ///< Jobs in the reassembly stage.
    List<Receive, Operation> receiving; ///< Matched, with bytes on their way.
    Messages pending_reads;             ///< Matched, and waiting for the driver to read them.
    Messages replies;                   ///< With a CTS or a FIN to write.

    Messages awaiting_buffer;     ///< Waiting for a buffered receive's buffer, in order.
    bool fetching_prefix = false; ///< The start of the one before those is being fetched.

    std::size_t messages = 0; ///< Records that point here. Unexpected ones outlive the channel.
};

/// What a peer has said of one of its regions.
struct RemoteRegion {
    link::Bounds bounds;
    std::vector<std::byte> description; ///< Empty if only messages reach it.
};

struct RemoteRegionCache {
    std::unordered_map<std::uint64_t, RemoteRegion> known; ///< By key.
    std::optional<std::uint64_t> asked;
    std::optional<std::uint64_t> owed; ///< To the peer.
};

/// Reads, writes and atomics, in both directions.
struct RmaState {
    List<RmaRequest, Operation> requests; ///< Ours, until they are answered, in order.
    std::int64_t requests_cost = 0;
    std::size_t atomics_out = 0;           ///< Those of them that the peer is to apply.
    List<RmaRequest, Operation> offloaded; ///< Ours, while the network card does them.
    RemoteRegionCache locations;

    RmaResponse *incoming = nullptr;          ///< The peer's request whose bytes are coming.
    List<RmaResponse, RmaResponse> responses; ///< Those before it, until they are answered.
    std::int64_t responses_cost = 0;
};

/// What the liveness scan keeps from one visit to the next.
struct LivenessState {
    bool peeked = false;       ///< A peek has missed the peer's message since the last scan.
    bool is_silent = false;    ///< A warning has said so.
    std::uint64_t traffic = 0; ///< The operations so far, at the last scan.
    Instant active_at;         ///< The last scan at which that had changed.
    Instant answered_at;       ///< The peer answered a call at about this time, or later.
};

/// For reports. An eager message that finds credit, room and its receive touches none of them.
struct ConnectionStats {
    std::uint64_t received_segmented = 0;
    std::uint64_t received_rendezvous = 0;
    std::uint64_t unexpected = 0;
    std::uint64_t unexpected_bytes = 0;
    std::uint64_t credit_stalls = 0;
    std::uint64_t credit_refusals = 0;
    std::uint64_t announced_for_credit = 0;
    std::uint64_t link_stalls = 0;
    std::uint64_t try_again = 0;
    std::int64_t held = 0; ///< Messages that wait for a receive now.
};

} // namespace weft::proto
