// SPDX-License-Identifier: BSD-3-Clause
// Unix sockets. A name that starts with a slash is a file's. Any other is abstract: it belongs to
// one network namespace, and leaves nothing on any disk.
#pragma once

#include "runtime/descriptor.hpp"
#include "runtime/result.hpp"
#include "runtime/segments.hpp"

#include <sys/socket.h>

#include <string>
#include <vector>

namespace weft::shm {

/// A socket, and its file if it has one. That is removed before the socket closes.
class BoundSocket {
public:
    explicit BoundSocket(Descriptor socket, std::string path = {})
        : socket_(std::move(socket)), path_(std::move(path))
    {
    }
    BoundSocket(BoundSocket &&) = default;
    ~BoundSocket();

    const Descriptor &socket() const { return socket_; }

private:
    Descriptor socket_;
    std::string path_;
};

/// On failure errno says why.
Descriptor bind_at(const std::string &name);
/// WEFT_ERR_ADDRESS_IN_USE if the name is taken.
Result<Descriptor> bind_socket(const std::string &name);

/// Returns 0 if a socket is bound to the file, which notices nothing. Otherwise an errno value:
/// ECONNREFUSED if the file is there without one.
int probe_socket(const std::string &path);

/// Holds no descriptor if nothing accepts connections under that name now.
Result<Descriptor> dial_socket(const std::string &name);

/// The process at the other end. Its pid is 0 if it is in a PID namespace that ours cannot see.
ucred credentials_of(const Descriptor &socket);

/// Readable once the process has ended. Holds no descriptor if it cannot be had; errno says why.
Descriptor watch_process(pid_t process);

/// Whether the other end has closed the socket, as it does on exec too, or the process that is
/// being watched has ended. Either may be -1.
bool has_left(int socket, int process = -1);

/// Sends one byte, unless the other end has plenty to read already.
void send_wakeup(const Descriptor &socket);

/// Returns 0 or an errno value.
int send_message(const Descriptor &socket, Bytes bytes, std::span<const int> descriptors);

struct SocketMessage {
    std::vector<std::byte> bytes; ///< Empty if none has come.
    std::vector<Descriptor> descriptors;
};

/// Looks at the next message, and leaves it queued: if descriptors run out, nothing is lost.
Result<SocketMessage> peek_message(const Descriptor &socket);
void drop_message(const Descriptor &socket);

} // namespace weft::shm
