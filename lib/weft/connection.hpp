// SPDX-License-Identifier: BSD-3-Clause
/// @file
/// Connected endpoints: an inline wrapper over connection.h.
#pragma once

#include <weft/connection.h>
#include <weft/weft.hpp>

namespace weft {

enum class Request : std::uint64_t {};

struct ConnectionOptions {
    std::span<const std::byte> data = {};
    CompletionQueue *events = nullptr;
};

inline bool is_event(const Completion &completion, weft_event event)
{
    return completion.is(WEFT_CONNECTION) && completion.tag == event;
}

/// Returns the request that a WEFT_REQUESTED event reports, for accept() or reject().
inline Request request_of(const Completion &event) { return Request{event.data}; }

inline Result<> listen(Endpoint &listener, CompletionQueue *events = nullptr)
{
    return detail::checked(weft_listen(listener.handle(), events ? events->handle() : nullptr));
}

inline Result<> connect(Endpoint &endpoint, Peer listener, const ConnectionOptions &options = {})
{
    return detail::checked(weft_connect(endpoint.handle(), static_cast<weft_peer>(listener),
                                        options.data.data(), options.data.size(),
                                        options.events ? options.events->handle() : nullptr));
}

inline Result<> accept(Endpoint &listener, Request request, Endpoint &endpoint,
                       const ConnectionOptions &options = {})
{
    return detail::checked(weft_accept(listener.handle(), static_cast<std::uint64_t>(request),
                                       endpoint.handle(), options.data.data(), options.data.size(),
                                       options.events ? options.events->handle() : nullptr));
}

inline Result<> reject(Endpoint &listener, Request request, std::span<const std::byte> data = {})
{
    return detail::checked(weft_reject(listener.handle(), static_cast<std::uint64_t>(request),
                                       data.data(), data.size()));
}

inline Result<> shutdown(Endpoint &endpoint)
{
    return detail::checked(weft_shutdown(endpoint.handle()));
}

} // namespace weft
