// SPDX-License-Identifier: BSD-3-Clause
// The engine's frames. A link's packet is a run of them, unaligned: a header, the frame's fields,
// and for some a tail of bytes. doc/architecture.md tells how the protocols use them.
#pragma once

#include "wire/bytes.hpp"

#include <cstddef>
#include <cstdint>
#include <limits>

namespace weft::wire {

enum class FrameType : std::uint8_t {
    eager = 1,
    first_segment,
    next_segment,
    rts,
    copy_invitation,
    cts,
    data,
    fin,
    credit,
    credit_request,
    confirm,
    confirmed,
    rma_header,
    rma_data,
    rma_read_data,
    rma_ack,
    locate,
    located,
    datagram,
    withdraw,
    abort,
    list_rts,
    placed,
};

struct FrameHeader {
    FrameType type;
    std::uint8_t flags;   ///< Those of the Label, in a frame that has one.
    std::uint16_t length; ///< Of what follows the header.
};

inline constexpr std::size_t max_frame_size =
    sizeof(FrameHeader) + std::numeric_limits<std::uint16_t>::max();

/// Starts each frame that begins a message: the tag, and then the data if its flag is set.
struct Label {
    static constexpr std::uint8_t untagged = 1 << 2;
    static constexpr std::uint8_t has_data = 1 << 3;
    /// Of an internal protocol. It matches only their receives, and the user never sees it.
    static constexpr std::uint8_t internal = 1 << 4;
    static constexpr std::uint8_t all_flags = untagged | has_data | internal;

    std::uint64_t tag;
    std::uint64_t data;
    std::uint8_t flags;

    static_assert(has_data == sizeof data, "so that the flag is also a length");
    std::size_t size() const { return sizeof tag + (flags & has_data); }

    void write(Writer &out) const
    {
        out.put(tag);
        if ((flags & has_data) != 0)
            out.put(data);
    }

    static Label read(Reader &in, const FrameHeader &header)
    {
        const auto tag = in.get<std::uint64_t>();
        const auto data = (header.flags & has_data) != 0 ? in.get<std::uint64_t>() : 0;
        return {tag, data, static_cast<std::uint8_t>(header.flags & all_flags)};
    }
};

/// Names a rendezvous. Its sender counts them for each connection; 64 bits do not wrap.
enum class TransferId : std::uint64_t {};

/// Label; tail: the whole message.
struct Eager {
    static constexpr FrameType type = FrameType::eager;
};

inline constexpr std::size_t max_eager_header = sizeof(FrameHeader) + 2 * sizeof(std::uint64_t);

/// An Eager frame in its packet. It is small, so that matching can keep it in registers.
struct EagerFrame {
    static constexpr std::size_t bare_head = sizeof(FrameHeader) + sizeof(Label::tag);

    std::size_t head() const { return bare_head + (flags & Label::has_data); }

    // These need a `size` of head() at least. The peer may be changing the packet, so call each
    // once.
    std::uint64_t tag() const { return load_once<std::uint64_t>(start + sizeof(FrameHeader)); }
    std::uint64_t data() const
    {
        return head() == bare_head ? 0 : load_once<std::uint64_t>(start + bare_head);
    }
    Bytes payload() const { return {start + head(), size - head()}; }

    const std::byte *start;
    std::uint32_t size;
    std::uint8_t flags; ///< Of its Label.
};

/// Label; tail: the whole message. It costs no credit, and may be dropped.
struct Datagram {
    static constexpr FrameType type = FrameType::datagram;
};

/// Label and fields; tail: the start of the message. Its other segments follow before any other
/// message does.
struct FirstSegment {
    static constexpr FrameType type = FrameType::first_segment;
    std::uint64_t length;
};

/// Tail: more of the message.
struct NextSegment {
    static constexpr FrameType type = FrameType::next_segment;
};

/// Label and fields; tail: the driver's description of the sender's buffer, if it can be read.
struct Rts {
    static constexpr FrameType type = FrameType::rts;
    std::uint64_t length;
    TransferId id;
};

/// From the receiver. Tail: the driver's invitation to share the work of a read.
struct CopyInvitation {
    static constexpr FrameType type = FrameType::copy_invitation;
    TransferId id;
};

/// From the receiver: send the bytes up to `limit`, of the `wanted` that fit my buffer.
struct Cts {
    static constexpr FrameType type = FrameType::cts;
    TransferId id;
    std::uint64_t limit;
    std::uint64_t wanted;
    std::uint64_t prefix; ///< Not 0: after that, wait as if nothing had been granted.
};

/// Tail: granted bytes.
struct Data {
    static constexpr FrameType type = FrameType::data;
    TransferId id;
    std::uint64_t offset;
};

/// Takes the place of a Data frame whose bytes the link has already stored. It never crosses the
/// wire.
struct Placed {
    static constexpr FrameType type = FrameType::placed;
    TransferId id;
    /// The offset and the length of those bytes, as the receiver encodes them.
    std::uint64_t piece;
};

/// From the receiver: I need nothing more of this message.
struct Fin {
    static constexpr FrameType type = FrameType::fin;
    /// Why no receive took it.
    enum class Refusal : std::uint8_t { none, closing, withdrawn };

    TransferId id;
    std::uint64_t refused; ///< A Refusal.
};

/// Label and fields. From the sender: drop this message, and send its Fin, unless it is taken.
struct Withdraw {
    static constexpr FrameType type = FrameType::withdraw;
    TransferId id;
};

/// From the sender, in place of granted bytes: they will not come. It is answered by a Fin.
struct Abort {
    static constexpr FrameType type = FrameType::abort;
    TransferId id;
};

/// A receiver lends two things: bytes for messages that carry their payload, and announcements.
enum class CreditType : std::uint16_t { bytes, announcements };
inline constexpr std::size_t credit_types = 2;

struct Credit {
    static constexpr FrameType type = FrameType::credit;
    std::uint32_t amount;
    CreditType credit_type;
    std::uint16_t refused; ///< Not 0: do not wait for more, nor ask, until the next Credit.
};

/// From a sender whose next message costs more than it has.
struct CreditRequest {
    static constexpr FrameType type = FrameType::credit_request;
    std::uint32_t needed;
    CreditType credit_type;
    std::uint16_t zero;
};

/// What each side may spend before it has heard from the other, by CreditType.
inline constexpr std::int64_t initial_credit[credit_types] = {std::int64_t{128} << 10, 128};

/// What a message that carries its payload costs: no less than the memory that it takes to keep.
constexpr std::int64_t cost_in_bytes(std::size_t length)
{
    constexpr std::size_t kept_in_record = 48;
    if (length <= kept_in_record) [[likely]]
        return 256;
    return static_cast<std::int64_t>(256 + (length + 511) / 512 * 544);
}

/// From a sender: answer once you have dealt with all that came before this.
struct Confirm {
    static constexpr FrameType type = FrameType::confirm;
    std::uint64_t number;
};

/// It stands for the lower numbers too.
struct Confirmed {
    static constexpr FrameType type = FrameType::confirmed;
    std::uint64_t number;
};

/// What the accesses that are not yet answered may cost together.
inline constexpr std::int64_t rma_window = std::int64_t{256} << 10;

/// Asks for something to be done to a region. Tail: the start of the bytes to write, or of the
/// operands and then the compare values. Accesses are done, and answered, in order.
struct RmaHeader {
    static constexpr FrameType type = FrameType::rma_header;
    enum class Kind : std::uint8_t { write, read, atomic, fetching_atomic };
    static constexpr std::uint8_t has_data = 1 << 0;
    /// The initiator has done it through shared memory or its card, and only tells the target.
    static constexpr std::uint8_t done = 1 << 1;
    /// A card had begun it, or the list that it is a part of. So it is for that region and no later
    /// one with the key.
    static constexpr std::uint8_t begun = 1 << 2;
    /// Of a page list. The tail starts its ranges, as weft_range, and `offset` is their number. The
    /// bytes follow a ListRts.
    static constexpr std::uint8_t list = 1 << 3;

    std::uint64_t key;
    std::uint64_t offset;
    std::uint64_t length; ///< In the region.
    std::uint64_t data;
    Kind kind;
    std::uint8_t flags;
    std::uint8_t op;      ///< Of an atomic: a weft_operator.
    std::uint8_t element; ///< Of an atomic: a weft_type.
    std::uint32_t serial; ///< If it is done or begun: that of the region.

    bool is_atomic() const { return kind == Kind::atomic || kind == Kind::fetching_atomic; }
    bool fetches() const { return kind == Kind::read || kind == Kind::fetching_atomic; }
    bool is_done() const { return (flags & done) != 0; }
    bool is_list() const { return (flags & list) != 0; }
    std::uint64_t range_count() const { return offset; }
    /// Whether it has ranges for the target to check, and bytes to move.
    bool has_ranges() const { return (flags & (list | done)) == list; }
    /// The bytes that come back as RmaReadData.
    std::uint64_t fetched_length() const
    {
        return fetches() && (flags & (list | done)) == 0 ? length : 0;
    }

    /// No less than the memory that the target needs for it. For a list, it only lets four wait.
    std::int64_t cost() const
    {
        return has_ranges() ? rma_window / 4 : cost_in_bytes(is_atomic() ? length : 0);
    }
};

/// Tail: more of the last access's bytes.
struct RmaData {
    static constexpr FrameType type = FrameType::rma_data;
};

/// From the target. Tail: the next bytes for the oldest access that is not yet answered.
struct RmaReadData {
    static constexpr FrameType type = FrameType::rma_read_data;
};

/// The bytes of a page list wait at this frame's sender, as those of a message do after its Rts.
struct ListRts {
    static constexpr FrameType type = FrameType::list_rts;
    TransferId id;
    /// 0: for the write whose ranges have just come. Otherwise for the oldest unanswered access, or
    /// for the next if that one has had its ListRts.
    std::uint64_t is_answer;
};

/// From the target: the oldest `count` accesses have ended like this. Tail: if a list has failed
/// with WEFT_ERR_RANGE, the index of the range, in 8 bytes.
struct RmaAck {
    static constexpr FrameType type = FrameType::rma_ack;
    std::uint32_t count;
    std::int32_t status; ///< WEFT_OK, or WEFT_ERR_KEY to WEFT_ERR_ALIGNMENT, or WEFT_ERR_RESOURCE.
};

/// Asks how a network card can reach a region. The next is sent when this one is answered.
struct Locate {
    static constexpr FrameType type = FrameType::locate;
    std::uint64_t key;
};

/// From the target. Tail: its driver's description of the region; none if no card can reach it.
struct Located {
    static constexpr FrameType type = FrameType::located;
    std::uint64_t base;
    std::uint64_t length;
    std::uint32_t rights;
    std::uint32_t serial;
};

template <typename Frame>
inline constexpr std::size_t fields_size = std::is_empty_v<Frame> ? 0 : sizeof(Frame);

template <typename Frame>
void put_fields(Writer &out, const Frame &frame)
{
    if constexpr (!std::is_empty_v<Frame>)
        out.put(frame);
}

/// The bytes before the tail.
template <typename Frame>
constexpr std::size_t head_size(const Label *label = nullptr)
{
    return sizeof(FrameHeader) + (label ? label->size() : 0) + fields_size<Frame>;
}

/// Writes all of a frame but its tail, and returns the room for that.
template <typename Frame>
[[gnu::always_inline, gnu::flatten]] inline MutableBytes
write_header(std::byte *at, const Label *label, const Frame &frame, std::size_t tail)
{
    const std::size_t length = head_size<Frame>(label) - sizeof(FrameHeader) + tail;
    Writer out(at);
    out.put(FrameHeader{Frame::type, label ? label->flags : std::uint8_t{0},
                        static_cast<std::uint16_t>(length)});
    if (label)
        label->write(out);
    put_fields(out, frame);
    return {out.position(), tail};
}

} // namespace weft::wire
