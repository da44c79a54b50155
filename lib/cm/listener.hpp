// SPDX-License-Identifier: BSD-3-Clause
// An endpoint that takes requests for connections, and answers them as the user says.
#pragma once

#include "core/internal_protocol.hpp"

#include <weft/connection.h>

#include <array>
#include <map>
#include <optional>

namespace weft::core {

class Listener final : public InternalProtocol, private CompletionHandler {
public:
    enum class RequestId : std::uint64_t {};

    Listener(Endpoint &owner, weft_cq *events) : InternalProtocol(owner), events_(events) {}

    Status start();
    /// The requester's token. A request whose sender has left is dropped.
    Result<std::uint64_t> token_of(RequestId id);
    /// Without an acceptor it rejects.
    Status answer(RequestId id, const std::optional<Address> &acceptor, Bytes data);

private:
    struct Request {
        PeerId peer;
        std::uint64_t token;
        std::array<std::byte, WEFT_MAX_PRIVATE> data;
        bool abandoned;
    };

    Status await_request();
    void finished(const weft_completion &result) noexcept override;
    bool consume_unexpected(const Label & /*label*/) override { return false; }
    void peer_failed(PeerId peer, const Error &error) override;
    void run() noexcept override;
    void check_liveness(Instant now) override;
    void describe(const Label &label, StatsRow &row) const override;

    weft_cq *events_;
    ReservedCompletion next_event_;
    bool receiving_ = false;
    std::map<RequestId, Request> requests_;
    /// Made before its receive is posted: the requester is told that it has been taken.
    decltype(requests_)::node_type next_request_;
    std::uint64_t last_id_ = 0;
};

} // namespace weft::core
