// SPDX-License-Identifier: BSD-3-Clause
// The life of an endpoint's one connection, on either side. wire/connection.hpp has its messages.
#pragma once

#include "core/internal_protocol.hpp"
#include "wire/connection.hpp"

#include <weft/connection.h>

#include <array>

namespace weft::core {

class CmState final : public InternalProtocol, private CompletionHandler {
public:
    using InternalProtocol::InternalProtocol;
    ~CmState() override;

    Status connect(PeerId listener, Bytes data, weft_cq *events);
    Status accept(std::uint64_t token, weft_cq *events);
    Status shut_down();

private:
    enum class State : std::uint8_t {
        requesting, ///< The listener has not taken the request yet.
        requested,
        accepting,
        connected,
        disconnecting, ///< Our shutdown message is under way.
        over,
    };

    Status begin(State state, weft_cq *events);
    Label label(wire::ConnectionStep step) const { return {peer_, connection_tag(step, token_)}; }
    void on_answer(const weft_completion &answer);
    Result<PeerId> add_acceptor(wire::ConnectReply admission);
    void establish();
    void refuse_sends();
    void end(Status status, std::string_view cause);
    void deliver(ReservedCompletion &report, weft_event event, Status status,
                 std::string_view cause);

    void finished(const weft_completion &result) noexcept override;
    bool consume_unexpected(const Label &heard) override;
    void peer_failed(PeerId peer, const Error &error) override;
    void run() noexcept override;
    void check_liveness(Instant now) override;

    State state_ = State::over;
    PeerId peer_ = PeerId::any; ///< The listener, and then the other side.
    bool holds_peer_ = false;   ///< In the table, so that its handle outlasts the connection.
    bool got_disconnect_ = false;
    Status ending_ = WEFT_OK;
    std::uint64_t token_ = 0;
    Instant deadline_{};
    ReservedCompletion outcome_;
    ReservedCompletion last_event_;
    std::array<std::byte, WEFT_MAX_PRIVATE> request_{};
    std::array<std::byte, sizeof(weft_address) + WEFT_MAX_PRIVATE> answer_{};
    MutableBytes private_data_;
};

} // namespace weft::core
