// SPDX-License-Identifier: BSD-3-Clause
// The C ABI: connected endpoints.
#include "api/entry.hpp"
#include "cm/cm_state.hpp"
#include "cm/listener.hpp"
#include "runtime/text.hpp"

using namespace weft;
using namespace weft::core;

namespace {

Result<> as_result(Status status)
{
    return status < 0 ? Error{status, last_error.c_str()} : Result<>();
}

Result<Bytes> private_data(const void *data, std::size_t length)
{
    if (length > WEFT_MAX_PRIVATE)
        return make_error(WEFT_ERR_LIMIT,
                          "private data has {} bytes at most, not {}; send the rest once connected",
                          int{WEFT_MAX_PRIVATE}, length);
    if (!data && length != 0)
        return Error{WEFT_ERR_INVALID, "the private data is null; that goes with a length of 0"};
    return Bytes(static_cast<const std::byte *>(data), length);
}

/// Gives the endpoint its role, if `start` succeeds.
template <typename Role>
Result<> attach_cm(weft_endpoint *handle, auto &&start, auto... arguments)
{
    Endpoint &endpoint = unwrap(handle);
    const WorkerGuard guard(endpoint.worker);
    std::unique_ptr<InternalProtocol> &protocol =
        endpoint.protocol(InternalProtocol::Kind::connections);
    if (protocol || endpoint.datagrams)
        return Error{WEFT_ERR_INVALID, "the endpoint is a datagram endpoint, a listener, or was "
                                       "already connected; open another"};
    auto role = std::make_unique<Role>(endpoint, arguments...);
    WEFT_TRY(as_result(start(*role)));
    protocol = std::move(role);
    return {};
}

template <typename Role>
auto with_cm(weft_endpoint *handle, const char *otherwise, auto &&act)
    -> decltype(act(std::declval<Role &>()))
{
    const WorkerGuard guard(unwrap(handle).worker);
    auto *role =
        dynamic_cast<Role *>(unwrap(handle).protocol(InternalProtocol::Kind::connections).get());
    if (!role)
        return Error{WEFT_ERR_INVALID, otherwise};
    return act(*role);
}

constexpr const char *no_listener = "the endpoint does not listen; give the one that reported it";

Result<> answer(weft_endpoint *listener, std::uint64_t request,
                const std::optional<Address> &acceptor, Bytes data)
{
    return with_cm<Listener>(listener, no_listener, [&](Listener &role) {
        return as_result(role.answer(Listener::RequestId{request}, acceptor, data));
    });
}

} // namespace

weft_status weft_listen(weft_endpoint *listener, weft_cq *events)
{
    return guarded({listener}, [&] {
        return attach_cm<Listener>(listener, [](Listener &role) { return role.start(); }, events);
    });
}

weft_status weft_connect(weft_endpoint *endpoint, weft_peer listener, const void *data,
                         size_t length, weft_cq *events)
{
    return guarded({endpoint}, [&]() -> Result<> {
        const Bytes bytes = WEFT_TRY(private_data(data, length));
        return attach_cm<CmState>(
            endpoint, [&](CmState &role) { return role.connect(PeerId{listener}, bytes, events); });
    });
}

weft_status weft_accept(weft_endpoint *listener, uint64_t request, weft_endpoint *endpoint,
                        const void *data, size_t length, weft_cq *events)
{
    // The two may be on one worker or on two, so each step takes its own lock.
    return guarded({listener, endpoint}, [&]() -> Result<> {
        const Bytes bytes = WEFT_TRY(private_data(data, length));
        const std::uint64_t token =
            WEFT_TRY(with_cm<Listener>(listener, no_listener, [&](Listener &role) {
                return role.token_of(Listener::RequestId{request});
            }));
        WEFT_TRY(attach_cm<CmState>(endpoint,
                                    [&](CmState &role) { return role.accept(token, events); }));
        // If the answer fails, the requester has not heard of the endpoint, which stays unused.
        ScopeGuard give_up_role([&] {
            const WorkerGuard guard(unwrap(endpoint).worker);
            unwrap(endpoint).protocol(InternalProtocol::Kind::connections).reset();
            unwrap(endpoint).connections.restrict({WEFT_OK, {}});
        });
        WEFT_TRY(answer(listener, request, unwrap(endpoint).address(), bytes));
        give_up_role.keep();
        return {};
    });
}

weft_status weft_reject(weft_endpoint *listener, uint64_t request, const void *data, size_t length)
{
    return guarded({listener}, [&]() -> Result<> {
        const Bytes bytes = WEFT_TRY(private_data(data, length));
        return answer(listener, request, std::nullopt, bytes);
    });
}

weft_status weft_shutdown(weft_endpoint *endpoint)
{
    return guarded({endpoint}, [&] {
        return with_cm<CmState>(endpoint, "the endpoint has no connection; close it instead",
                                [](CmState &role) { return as_result(role.shut_down()); });
    });
}
