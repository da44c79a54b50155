// SPDX-License-Identifier: BSD-3-Clause
// What the protocols of one worker share.
#pragma once

#include "proto/credit/credit.hpp"
#include "proto/operation.hpp"
#include "proto/rma/regions.hpp"
#include "proto/stage.hpp"
#include "runtime/random.hpp"
#include "runtime/settings.hpp"

#include <new>

namespace weft::proto {

/// Announcements that one worker keeps for receives yet to be posted.
inline constexpr std::int64_t max_unexpected_rts = std::int64_t{1} << 20;

struct Engine {
    struct TransmittingTag;
    struct RefusedTag;
    struct EndingTag;
    struct LendingTag;
    using Transmitting = List<Connection, TransmittingTag>;
    using Refused = List<Connection, RefusedTag>;
    using Ending = List<Connection, EndingTag>;
    using Lending = List<Connection, LendingTag>;

    static match::Key transfer_key(const Connection *connection, wire::TransferId id)
    {
        return {static_cast<std::uint64_t>(id), reinterpret_cast<std::uintptr_t>(connection)};
    }

    struct SendById {
        static match::Key key(const Send &send) { return transfer_key(send.connection, send.id); }
        static match::IndexLinks<Send> &links(Send &send) { return send.by_id; }
    };

    struct ReceiveById {
        static match::Key key(const match::Posted &receive)
        {
            const Message &message = *static_cast<const Receive &>(receive).message;
            return transfer_key(message.connection, message.id);
        }
        static auto &links(match::Posted &receive) { return receive.links; }
    };

    Engine(const Settings &settings, SharedPool &shared_pool, Placement placement,
           Stage<ReassemblyJob> reassembly_stage, Stage<RendezvousJob> rendezvous_stage)
        : blocks(block_size, placement), chunks(sizeof(Chunk), placement),
          inject_budget(static_cast<std::int64_t>(settings.budget)),
          credit_pools{
              CreditPool(static_cast<std::int64_t>(settings.budget), std::int64_t{8} << 20),
              CreditPool(max_unexpected_rts * 4 / 3 + 1, std::int64_t{8} << 10)},
          reassembly(std::move(reassembly_stage)), rendezvous(std::move(rendezvous_stage)),
          regions(blocks, shared_pool)
    {
    }

    /// Null if memory is short. Records need no destructor: give the block back.
    template <typename Record>
    Record *create()
    {
        static_assert(sizeof(Record) <= block_size && std::is_trivially_destructible_v<Record>);
        void *block = blocks.take();
        return block ? new (block) Record : nullptr;
    }

    /// Points the buffer at these segments instead. False, with it unchanged, if memory is short.
    bool assign(UserBuffer &buffer, Segments segments)
    {
        weft_segment *block = buffer.vector();
        if (segments.size() == 1) {
            if (block)
                blocks.give_back(block);
            buffer.set(segments[0].base, segments[0].length);
            return true;
        }
        block = block ? block : static_cast<weft_segment *>(blocks.take());
        if (block)
            buffer.set_vector({block, std::ranges::copy(segments, block).out});
        return block != nullptr;
    }

    /// Gives back an operation that will not complete.
    void destroy(Operation &operation)
    {
        if (weft_segment *block = operation.buffer.vector())
            blocks.give_back(block);
        blocks.give_back(&operation);
    }

    const Error &shortage() const
    {
        return (blocks.shortage().status != WEFT_OK ? blocks : chunks).shortage();
    }

    CreditPool &credit_pool(wire::CreditType credit_type)
    {
        return credit_pools[static_cast<std::size_t>(credit_type)];
    }
    const CreditPool &credit_pool(wire::CreditType credit_type) const
    {
        return credit_pools[std::size_t(credit_type)];
    }

    Transmitting transmitting; ///< Connections with something to write or flush.
    Ending ending;             ///< Failed connections that may be ready for their next step.
    Lending lending;           ///< Connections with messages for a buffered receive.
    Refused refused;           ///< Connections whose peers were refused credit.
    std::uint64_t operations_queued = 0;
    bool took_unexpected = false; ///< A receive took an unexpected message since the last poll.
    List<Operation, Operation> internal_done; ///< Finished operations of internal protocols.
    Pool blocks;
    Pool chunks;
    std::int64_t inject_budget; ///< What is left of the budget for copies of injects.
    std::array<CreditPool, wire::credit_types> credit_pools;
    Headroom headroom;
    match::KeyIndex<Send, SendById> announced;
    match::KeyIndex<match::Posted, ReceiveById> granted;
    Stage<ReassemblyJob> reassembly;
    Stage<RendezvousJob> rendezvous;
    Regions regions;
    weft_message next_claim = random_id(); ///< So that another worker's handle is unknown here.
    std::uint32_t last_nonce = static_cast<std::uint32_t>(random_id()); ///< Of a granted Message.
};

} // namespace weft::proto
