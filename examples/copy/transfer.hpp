// SPDX-License-Identifier: BSD-3-Clause
// The protocol, and what its two sides share.
//
// The sender sends the file in chunks, several at a time, and then an empty one. Each has the
// file's size as its immediate data. The receiver sends one verdict: empty when the file is in
// place, or, as soon as it fails, the reason.
#pragma once

#include <weft/weft.hpp>

#include <array>
#include <string>
#include <vector>

enum Tag : std::uint64_t { chunk_tag = 1, verdict_tag = 2 };

/// A buffer, and the state of the one operation that uses it.
struct Slot {
    std::vector<char> bytes = std::vector<char>(std::size_t{1} << 20);
    bool busy = false;
    weft::Completion last = {};
};

class Transfer {
public:
    static constexpr std::size_t chunks_in_flight = 4;

    Transfer(weft::Runtime &runtime, weft::Endpoint endpoint)
        : runtime_(runtime), endpoint_(std::move(endpoint))
    {
    }

    Slot &chunk(std::uint64_t number) { return chunks_[number % chunks_.size()]; }
    Slot &verdict() { return verdict_; }

    weft::Result<> send(Slot &slot, std::size_t length, weft::Peer to, weft::SendOptions options)
    {
        options.context = &slot;
        const std::span<char> message = std::span(slot.bytes).first(length);
        return post(slot, [&] { return endpoint_.send(to, message, options); });
    }

    /// A receive that names its peer fails when the peer does, so no wait is for ever.
    weft::Result<> receive(Slot &slot, weft::Peer from, Tag tag)
    {
        const weft::RecvOptions options = {.from = from, .tag = tag, .context = &slot};
        return post(slot, [&] { return endpoint_.recv(std::span(slot.bytes), options); });
    }

    /// Waits until the slot is free, and says how its last operation ended.
    weft::Result<> await(const Slot &slot)
    {
        while (slot.busy)
            collect({});
        if (!slot.last.ok())
            return weft::Error{slot.last.status, runtime_.explain(slot.last)};
        return {};
    }

    weft::Result<> close() { return endpoint_.close(); }

private:
    void collect(weft::Timeout timeout)
    {
        std::array<weft::Completion, chunks_in_flight + 1> room;
        for (const weft::Completion &done : endpoint_.wait(room, timeout)) {
            Slot &slot = *static_cast<Slot *>(done.context);
            slot.last = done;
            slot.busy = false;
        }
    }

    weft::Result<> post(Slot &slot, auto attempt)
    {
        weft::Posted posted = attempt();
        for (; posted.again(); posted = attempt())
            collect(std::chrono::milliseconds(0));
        if (!posted)
            return posted.error();
        slot.busy = true;
        return {};
    }

    weft::Runtime &runtime_;
    std::array<Slot, chunks_in_flight> chunks_;
    Slot verdict_;
    weft::Endpoint endpoint_; // Last, so that it is closed before its buffers are freed.
};

weft::Result<> send_file(weft::Runtime &runtime, const std::string &address,
                         const std::string &path);
weft::Result<> receive_file(weft::Runtime &runtime, const std::string &address,
                            const std::string &path);
