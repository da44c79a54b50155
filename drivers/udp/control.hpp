// SPDX-License-Identifier: BSD-3-Clause
// The control messages that go with one datagram (cmsg(3)).
#pragma once

#include <sys/socket.h>

#include <cstring>
#include <optional>

namespace weft::udp {

/// Room for all that can come together: an address, a segment size, ECN, a count and an error.
struct alignas(cmsghdr) ControlSpace {
    char bytes[256];
};

/// `message.msg_control` points at a ControlSpace.
template <typename T>
void add_control(msghdr &message, int level, int type, const T &value)
{
    char *at = static_cast<char *>(message.msg_control) + message.msg_controllen;
    std::memset(at, 0, CMSG_SPACE(sizeof value));
    auto *header = reinterpret_cast<cmsghdr *>(at);
    header->cmsg_len = CMSG_LEN(sizeof value);
    header->cmsg_level = level;
    header->cmsg_type = type;
    std::memcpy(CMSG_DATA(header), &value, sizeof value);
    message.msg_controllen += CMSG_SPACE(sizeof value);
}

template <typename T>
std::optional<T> find_control(msghdr &message, int level, int type)
{
    for (cmsghdr *header = CMSG_FIRSTHDR(&message); header;
         header = CMSG_NXTHDR(&message, header)) {
        if (header->cmsg_level == level && header->cmsg_type == type &&
            header->cmsg_len >= CMSG_LEN(sizeof(T))) {
            T value;
            std::memcpy(&value, CMSG_DATA(header), sizeof value);
            return value;
        }
    }
    return std::nullopt;
}

} // namespace weft::udp
