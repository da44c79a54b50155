// SPDX-License-Identifier: BSD-3-Clause
/// @file
/// Weft's C++20 API: an inline wrapper over weft.h, which documents the behaviour.
/// Destroy endpoints before their queues and worker, and all of them before the runtime.
#pragma once

#include <weft/result.hpp>
#include <weft/weft.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

namespace weft {

using Address = weft_address;
using Path = weft_path;
using Segment = weft_segment;

enum class Peer : weft_peer { any = WEFT_ANY_PEER };

struct Completion : weft_completion {
    bool ok() const { return status == WEFT_OK; }
    bool is_send() const { return (flags & WEFT_SEND) != 0; }
    bool is_recv() const { return (flags & WEFT_RECV) != 0; }
    /// The destination of a send, or the sender of what was received.
    Peer other() const { return Peer{peer}; }
};

namespace detail {

inline Error last_error(Status status) { return {status, weft_last_error()}; }

inline Result<> checked(Status status)
{
    return status < 0 ? Result<>(last_error(status)) : Result<>();
}

template <auto Close>
struct Closer {
    void operator()(auto *handle) const { Close(handle); }
};

template <typename T, auto Close>
using Handle = std::unique_ptr<T, Closer<Close>>;

template <typename T>
concept Payload = std::is_trivially_copyable_v<T> && !std::is_same_v<std::remove_cv_t<T>, Segment>;

inline std::span<Completion> poll(weft_cq *cq, std::span<Completion> room)
{
    return room.first(weft_poll(cq, room.data(), room.size()));
}

} // namespace detail

/// What a post returned. True if the operation was accepted.
struct [[nodiscard]] Posted {
    Status status;

    explicit operator bool() const { return status >= 0; }
    bool again() const { return status == WEFT_AGAIN; }
    /// Why it was not accepted. Ask before the thread's next call to Weft.
    Error error() const
    {
        return again() ? Error{status, weft_status_text(status)} : detail::last_error(status);
    }
};

/// What a burst returned. True if all operations were accepted.
struct [[nodiscard]] PostedBurst : Posted {
    std::size_t accepted;
};

struct SendOptions {
    std::uint64_t tag = 0;
    std::optional<std::uint64_t> data = {};
    void *context = nullptr;
    std::uint32_t flags = 0; ///< WEFT_UNTAGGED, WEFT_INJECT, WEFT_QUIET, WEFT_MORE.
};

struct RecvOptions {
    Peer from = Peer::any;
    std::uint64_t tag = 0;
    std::uint64_t ignore = 0;
    void *context = nullptr;
    std::uint32_t flags = 0; ///< WEFT_UNTAGGED, WEFT_QUIET.
};

/// One send of a burst.
struct SendOp : weft_send_op {
    SendOp() : weft_send_op{} {}

    template <detail::Payload T, std::size_t N>
    SendOp(Peer to, std::span<T, N> message, const SendOptions &options = {}) : SendOp(to, options)
    {
        buffer = message.data();
        length = message.size_bytes();
    }

    SendOp(Peer to, std::span<const Segment> parts, const SendOptions &options = {})
        : SendOp(to, options)
    {
        segments = parts.data();
        segment_count = static_cast<std::uint32_t>(parts.size());
    }

private:
    SendOp(Peer to, const SendOptions &options) : weft_send_op{}
    {
        peer = static_cast<weft_peer>(to);
        tag = options.tag;
        data = options.data.value_or(0);
        context = options.context;
        flags = options.flags | (options.data ? WEFT_DATA : 0);
    }
};

/// One receive of a burst.
struct RecvOp : weft_recv_op {
    RecvOp() : weft_recv_op{} {}

    template <detail::Payload T, std::size_t N>
    RecvOp(std::span<T, N> room, const RecvOptions &options = {}) : RecvOp(options)
    {
        buffer = room.data();
        length = room.size_bytes();
    }

    RecvOp(std::span<const Segment> parts, const RecvOptions &options = {}) : RecvOp(options)
    {
        segments = parts.data();
        segment_count = static_cast<std::uint32_t>(parts.size());
    }

private:
    explicit RecvOp(const RecvOptions &options) : weft_recv_op{}
    {
        peer = static_cast<weft_peer>(options.from);
        tag = options.tag;
        ignore = options.ignore;
        context = options.context;
        flags = options.flags;
    }
};

inline Result<Address> parse_address(const std::string &text)
{
    Address address;
    if (const Status status = weft_address_parse(text.c_str(), &address); status < 0)
        return detail::last_error(status);
    return address;
}

inline std::string to_string(const Address &address)
{
    char text[WEFT_ADDRESS_TEXT];
    return weft_address_format(&address, text) < 0 ? "(no address)" : text;
}

/// A buffer from the shared pool.
class Buffer {
public:
    std::span<std::byte> bytes() const { return {memory_.get(), length_}; }

private:
    friend class Runtime;
    struct Free {
        weft_runtime *runtime;
        void operator()(std::byte *memory) const { weft_buffer_free(runtime, memory); }
    };

    Buffer(weft_runtime *runtime, void *memory, std::size_t length)
        : memory_(static_cast<std::byte *>(memory), Free{runtime}), length_(length)
    {
    }

    std::unique_ptr<std::byte, Free> memory_;
    std::size_t length_;
};

class CompletionQueue {
public:
    /// Makes progress, and returns the part of `room` that it filled.
    std::span<Completion> poll(std::span<Completion> room) { return detail::poll(handle(), room); }
    weft_cq *handle() const { return handle_.get(); }

private:
    friend class Worker;
    explicit CompletionQueue(weft_cq *cq) : handle_(cq) {}
    detail::Handle<weft_cq, weft_cq_close> handle_;
};

class Worker {
public:
    Result<CompletionQueue> open_queue()
    {
        weft_cq *cq = nullptr;
        if (const Status status = weft_cq_open(handle(), &cq); status < 0)
            return detail::last_error(status);
        return CompletionQueue(cq);
    }

    /// Returns the packets that are not the worker's.
    std::span<rte_mbuf *> input(std::span<rte_mbuf *> packets)
    {
        return packets.first(weft_worker_input(handle(), packets.data(), packets.size()));
    }

    void set_feeder(weft_feeder *feeder, void *context)
    {
        weft_worker_set_feeder(handle(), feeder, context);
    }

    weft_worker *handle() const { return handle_.get(); }

private:
    friend class Runtime;
    explicit Worker(weft_worker *worker) : handle_(worker) {}
    detail::Handle<weft_worker, weft_worker_close> handle_;
};

class Endpoint {
public:
    /// `message` is a span of plain values, or a span of segments.
    template <typename T, std::size_t N>
    Posted send(Peer to, std::span<T, N> message, const SendOptions &options = {})
    {
        const SendOp op(to, message, options);
        return {weft_send(handle(), &op)};
    }

    template <typename T, std::size_t N>
        requires(!std::is_base_of_v<weft_recv_op, T>)
    Posted recv(std::span<T, N> room, const RecvOptions &options = {})
    {
        const RecvOp op(room, options);
        return {weft_recv(handle(), &op)};
    }

    PostedBurst send(std::span<const SendOp> ops)
    {
        std::size_t accepted = 0;
        const Status status = weft_send_burst(handle(), ops.data(), ops.size(), &accepted);
        return {{status}, accepted};
    }

    PostedBurst recv(std::span<const RecvOp> ops)
    {
        std::size_t accepted = 0;
        const Status status = weft_recv_burst(handle(), ops.data(), ops.size(), &accepted);
        return {{status}, accepted};
    }

    /// Polls the endpoint's own queue, and returns the part of `room` that it filled.
    std::span<Completion> poll(std::span<Completion> room) { return detail::poll(cq_, room); }

    Address address() const
    {
        Address own;
        weft_endpoint_address(handle(), &own);
        return own;
    }

    Result<Path> path(Peer peer) const
    {
        Path found{};
        found.size = sizeof found;
        const Status status = weft_endpoint_path(handle(), static_cast<weft_peer>(peer), &found);
        return status < 0 ? Result<Path>(detail::last_error(status)) : found;
    }

    /// What the destructor does, with the outcome. The endpoint stays open on WEFT_ERR_BUSY.
    Result<> close()
    {
        weft_endpoint *endpoint = handle_.release();
        const Status status = weft_endpoint_close(endpoint);
        if (status == WEFT_ERR_BUSY)
            handle_.reset(endpoint);
        return detail::checked(status);
    }

    weft_endpoint *handle() const { return handle_.get(); }

private:
    friend class Runtime;
    explicit Endpoint(weft_endpoint *endpoint) : handle_(endpoint), cq_(weft_endpoint_cq(endpoint))
    {
    }

    detail::Handle<weft_endpoint, weft_endpoint_close> handle_;
    weft_cq *cq_;
};

struct WorkerOptions {
    std::optional<std::string> listen = {};
};

struct EndpointOptions {
    std::optional<std::string> listen = {};
    Worker *worker = nullptr;
    CompletionQueue *send_queue = nullptr;
    CompletionQueue *recv_queue = nullptr;
};

class Runtime {
public:
    /// Starts EAL, and leaves the program's own arguments in `argc` and `argv`.
    static Result<Runtime> start(int &argc, char **&argv)
    {
        weft_runtime *runtime = nullptr;
        if (const Status status = weft_runtime_start(&argc, &argv, &runtime); status < 0)
            return detail::last_error(status);
        return Runtime(runtime);
    }

    /// Uses the EAL that is running. Each device is a `--vdev` value.
    static Result<Runtime> attach(const std::vector<std::string> &devices = {})
    {
        std::vector<const char *> texts;
        texts.reserve(devices.size());
        for (const std::string &device : devices)
            texts.push_back(device.c_str());
        weft_runtime *runtime = nullptr;
        const Status status = weft_runtime_attach(texts.data(), texts.size(), &runtime);
        return status < 0 ? Result<Runtime>(detail::last_error(status)) : Runtime(runtime);
    }

    Result<> set_job_key(const std::string &key)
    {
        return detail::checked(weft_runtime_set_job_key(handle(), key.data(), key.size()));
    }

    Result<Worker> open_worker(const WorkerOptions &options = {})
    {
        weft_worker_options plain{};
        plain.size = sizeof plain;
        plain.listen = options.listen ? options.listen->c_str() : nullptr;
        weft_worker *worker = nullptr;
        if (const Status status = weft_worker_open(handle(), &plain, &worker); status < 0)
            return detail::last_error(status);
        return Worker(worker);
    }

    Result<Endpoint> open_endpoint(const EndpointOptions &options = {})
    {
        weft_endpoint_options plain{};
        plain.size = sizeof plain;
        plain.listen = options.listen ? options.listen->c_str() : nullptr;
        plain.worker = options.worker ? options.worker->handle() : nullptr;
        plain.send_cq = options.send_queue ? options.send_queue->handle() : nullptr;
        plain.recv_cq = options.recv_queue ? options.recv_queue->handle() : nullptr;
        weft_endpoint *endpoint = nullptr;
        if (const Status status = weft_endpoint_open(handle(), &plain, &endpoint); status < 0)
            return detail::last_error(status);
        return Endpoint(endpoint);
    }

    Result<Peer> add_peer(const Address &address)
    {
        weft_peer peer = WEFT_ANY_PEER;
        if (const Status status = weft_peer_add(handle(), &address, &peer); status < 0)
            return detail::last_error(status);
        return Peer{peer};
    }

    Result<Peer> add_peer(const std::string &text)
    {
        const Result<Address> address = parse_address(text);
        return address ? add_peer(*address) : address.error();
    }

    Result<Address> address_of(Peer peer) const
    {
        Address address;
        const Status status = weft_peer_address(handle(), static_cast<weft_peer>(peer), &address);
        return status < 0 ? Result<Address>(detail::last_error(status)) : address;
    }

    Result<Buffer> allocate(std::size_t length)
    {
        void *memory = nullptr;
        if (const Status status = weft_buffer_alloc(handle(), length, &memory); status < 0)
            return detail::last_error(status);
        return Buffer(handle(), memory, length);
    }

    /// One line that says how an operation ended, and names the peer.
    std::string explain(const Completion &completion) const
    {
        return weft_explain(handle(), &completion);
    }

    weft_runtime *handle() const { return handle_.get(); }

private:
    explicit Runtime(weft_runtime *runtime) : handle_(runtime) {}
    detail::Handle<weft_runtime, weft_runtime_close> handle_;
};

} // namespace weft
