// SPDX-License-Identifier: BSD-3-Clause
// The folder of `dir=`, where workers of different network namespaces find each other's sockets:
//
//   PORT@HOST                  a worker is there
//   IP:PORT@HOST               it has that IP
//   PORT.CONTEXT[.keyed]@HOST  one of its endpoints listens
//
// HOST is the HostId in hex. A port has one owner in each namespace, so no two workers want the
// same name, even if other machines share the folder. A file counts only while a socket of this
// kernel is bound to it.
#pragma once

#include "shm/hello.hpp"

#include <list>

namespace weft::shm {

class Folder {
public:
    static Result<Folder> open(const std::string &path);

    /// Makes the worker's own files. It must hold its port for as long as the folder lasts.
    Result<> publish(const Address &own);
    /// The folder must outlive the socket.
    Result<BoundSocket> bind_listener(const Address &own, bool keyed) const;

    /// The host of the live worker that has this address. Not known if there is none, and
    /// WEFT_ERR_UNREACHABLE if several have it.
    Result<HostId> find(const Address &remote) const;
    /// For dial_socket().
    std::string listener_path(const Address &at, bool keyed) const;

    const std::string &name() const { return name_; }
    /// What publish() has said of this worker.
    const Origin &origin() const { return origin_; }

private:
    Folder(std::string name, Descriptor descriptor);

    Result<BoundSocket> bind_file(const std::string &path) const;
    Result<bool> is_live(const std::string &file) const;

    std::string name_; ///< Quoted, for messages.
    Descriptor descriptor_;
    std::string prefix_; ///< Leads through the descriptor, so that any folder fits in sun_path.
    Origin origin_;
    std::list<BoundSocket> files_;
};

} // namespace weft::shm
