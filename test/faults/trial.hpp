// SPDX-License-Identifier: BSD-3-Clause
// One run of a script between two workers, under one shortage, in virtual time. It uses the C ABI,
// so that all that fails is the library's.
#pragma once

#include "faults/shortage.hpp"
#include "runtime/clock.hpp"

#include <weft/connection.h>

#include <array>
#include <deque>
#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace weft::faults {

struct Link {
    std::array<std::string, 2> devices; ///< For each side.
    std::array<std::string, 2> ips = {"127.0.0.1", "127.0.0.1"};
    bool has_card = false;
};

/// An endpoint, and the peer that it talks to.
struct Party {
    weft_endpoint *endpoint = nullptr;
    weft_peer other = WEFT_ANY_PEER;
};

struct Side : Party {
    weft_runtime *runtime = nullptr;
    weft_worker *worker = nullptr;
    weft_cq *queue = nullptr; ///< Of all its endpoints.
    std::deque<weft_completion> events;
};

/// An accepted operation. Its address is its context.
struct Pending {
    weft_endpoint *endpoint;
    std::vector<std::byte> bytes;
    std::optional<std::uint64_t> payload; ///< That `bytes` must hold if it succeeds.
    weft_status expected = WEFT_OK;
    bool is_done = false;
};

class Trial final : private Clock {
public:
    using Call = std::function<weft_status()>;
    using Script = void (*)(Trial &);

    /// Throws std::runtime_error, with what went wrong.
    static void run(const Link &link, Script script, const Shortage &shortage);

    // For scripts.

    /// What the library takes from here on counts.
    void begin() const { impose(shortage_); }
    void open_sides();
    /// Returns the endpoint's place in `endpoints`. The trial closes it.
    weft_endpoint *&open_endpoint(Side &side, weft_endpoint_options options = {});
    void close(weft_endpoint *&endpoint);
    weft_peer add_peer(const Side &side, const weft_endpoint *endpoint);
    /// It is made when the script has ended, or been given up.
    void close_later(Call call) { closers_.push_back(std::move(call)); }

    /// False if the call was refused, which it may be only for the shortage, and by naming that.
    bool attempt(const Call &call);
    /// Repeats a call that was refused. Then it has to succeed.
    void insist(const Call &call);
    Pending &prepare(const Party &party, std::size_t length);
    void send(const Party &from, std::size_t length, std::uint64_t tag, std::uint32_t flags = 0);
    Pending &receive(const Party &at, std::size_t length, std::uint64_t tag);
    /// In each protocol, both ways.
    void exchange(const Party &one, const Party &other);

    // These poll. They give the script up if an operation or a connection fails.

    void poll_until(const std::function<bool()> &condition);
    void poll_for(unsigned rounds);
    void finish_all();
    weft_completion await_event(Side &side);

    static void require(bool holds, std::string_view otherwise);

    const Link &link;
    Side a;
    Side b;
    bool peers_may_leave = false;
    bool outlasts_timeouts = false; ///< A shortage that lasts does so until something fails.
    /// A refusal has had an effect, which is why operations fail.
    bool failure_is_explained = false;

private:
    struct GivenUp {};

    Trial(const Link &on, const Shortage &shortage) : link(on), shortage_(shortage) {}

    Instant now() const override { return now_ += std::chrono::microseconds(1); }
    Duration spin_time() const override { return {}; }
    void sleep(std::span<pollfd> /*descriptors*/, Instant /*until*/) const override {}

    void open_side(Side &side, std::size_t number);
    void close_side(Side &side);
    void poll_round();
    void take(Side &side, const weft_completion &done);
    bool names_shortage(std::string_view words) const;
    bool is_all_done() const;
    void recover();
    void close_the_rest();

    Shortage shortage_;
    mutable Instant now_ = Clock().now();
    std::deque<weft_endpoint *> endpoints_;
    std::deque<Pending> pending_;
    std::vector<Call> closers_;
    std::string first_failure_;
    const weft_worker *closing_ = nullptr; ///< It is within a call, so it cannot be polled.
    unsigned rounds_short_ = 0;
    std::uint64_t next_tag_ = 1000;
};

/// One of each protocol, at the links' thresholds here. A card registers the last.
inline constexpr std::size_t lengths[] = {100, 12'000, 70'000};

} // namespace weft::faults
