// SPDX-License-Identifier: BSD-3-Clause
// Rate and bandwidth: the connector sends as fast as it can into a sliding window of receives.
// The round ends with the listener's word that it has completed them all.
#include "mode.hpp"
#include "traffic.hpp"

namespace testpmd {
namespace {

bool lead(Traffic &traffic, std::uint64_t count)
{
    // Posted first, the receive for that word also tells of the listener's death.
    if (!traffic.receive(1))
        return false;
    while (count > 0)
        if (!(traffic.can_send() ? traffic.send(traffic.take_burst(count)) : traffic.poll()))
            return false;
    return traffic.settle();
}

bool follow(Traffic &traffic, std::uint64_t count)
{
    while (count > 0)
        if (!(traffic.can_receive() ? traffic.receive(traffic.take_burst(count)) : traffic.poll()))
            return false;
    return traffic.settle() && traffic.send(1) && traffic.settle();
}

Work work(std::uint64_t count, std::uint64_t /*burst*/)
{
    return {.messages = count, .steps = count};
}

} // namespace

const Mode stream_mode = {
    .name = "stream",
    .step = "one message",
    .echoes = false,
    .lead = lead,
    .follow = follow,
    .work = work,
};

} // namespace testpmd
