// SPDX-License-Identifier: BSD-3-Clause
// An endpoint's name, options and cancellation.
#include "ofi/cm/passive_endpoint.hpp"
#include "ofi/info/address.hpp"
#include "ofi/objects/endpoint.hpp"

#include <rdma/fi_cm.h>

#include <cstring>

namespace weft::ofi {
namespace {

/// One that comes too late is no error: the operation completes as it would have.
ssize_t cancel(fid *handle, void *context)
{
    Endpoint &self = as<Endpoint>(handle);
    return self.post([&] {
        const weft_status status = weft_cancel(self.endpoint, context);
        return status == WEFT_ERR_NOT_FOUND ? WEFT_OK : status;
    });
}

bool is_min_multi_receive(int level, int option)
{
    return level == FI_OPT_ENDPOINT && option == FI_OPT_MIN_MULTI_RECV;
}

int get_option(fid *handle, int level, int option, void *value, std::size_t *length)
{
    Endpoint &self = as<Endpoint>(handle);
    const Domain::Lock lock(*self.domain);
    if (!is_min_multi_receive(level, option))
        return get_private_data_size(level, option, value, length);
    return copy_out(self.min_multi_receive, value, length);
}

int set_option(fid *handle, int level, int option, const void *value, std::size_t length)
{
    Endpoint &self = as<Endpoint>(handle);
    const Domain::Lock lock(*self.domain);
    if (!is_min_multi_receive(level, option))
        return -FI_ENOPROTOOPT;
    if (!value || length != sizeof self.min_multi_receive)
        return -FI_EINVAL;
    std::memcpy(&self.min_multi_receive, value, length);
    return 0;
}

template <std::size_t weft_room::*which>
ssize_t room_left(fid_ep *handle)
{
    Endpoint &self = as<Endpoint>(handle);
    const Domain::Lock lock(*self.domain);
    if (!self.endpoint)
        return -FI_EOPBADSTATE;
    return static_cast<ssize_t>(weft_endpoint_room(self.endpoint, WEFT_ANY_PEER).*which);
}

int get_name(fid *handle, void *bytes, std::size_t *length)
{
    Endpoint &self = as<Endpoint>(handle);
    const Domain::Lock lock(*self.domain);
    weft_address address{};
    if (self.endpoint)
        weft_endpoint_address(self.endpoint, &address);
    // Its length may be asked for at any time.
    if (const int result = copy_out(address, bytes, length))
        return result;
    return self.endpoint ? 0 : -FI_EOPBADSTATE;
}

} // namespace

fi_ops_ep option_operations = {
    .size = sizeof option_operations,
    .cancel = cancel,
    .getopt = get_option,
    .setopt = set_option,
    .tx_ctx = unsupported,
    .rx_ctx = unsupported,
    .rx_size_left = room_left<&weft_room::receives>,
    .tx_size_left = room_left<&weft_room::sends>,
};

fi_ops_cm name_operations = {
    .size = sizeof name_operations,
    .setname = unsupported,
    .getname = get_name,
    .getpeer = unsupported,
    .connect = unsupported,
    .listen = unsupported,
    .accept = unsupported,
    .reject = unsupported,
    .shutdown = unsupported,
    .join = join_collective,
};

} // namespace weft::ofi
