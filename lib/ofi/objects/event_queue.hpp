// SPDX-License-Identifier: BSD-3-Clause
// Events of control calls and connections, and the application's own.
#pragma once

#include "ofi/objects/wait_set.hpp"

#include <rdma/fi_eq.h>

#include <deque>
#include <mutex>
#include <span>
#include <vector>

namespace weft::ofi {

class EventQueue : public fid_eq, public Used, public WaitSetMember {
public:
    using Handle = fid_eq;
    static fi_ops base_operations;

    static int open(fid_fabric *fabric, fi_eq_attr *attributes, fid_eq **queue, void *context);
    EventQueue(Fabric &fabric, const fi_eq_attr &attributes);
    ~EventQueue();

    void add(std::uint32_t event, std::span<const std::byte> entry,
             const struct fid *about = nullptr);
    /// `info` may be null.
    void add_connection_event(std::uint32_t event, struct fid *about, InfoPtr info,
                              std::span<const std::byte> data);
    void add(std::uint32_t event, const fi_eq_entry &entry);
    void add_error(const fi_eq_entry &entry, int error, std::span<const std::byte> data = {});
    /// Drops the unread events of an object that is closing.
    void forget(const struct fid *about);

    /// Collects what its feeds have.
    void poll();
    ssize_t read(std::uint32_t *event, std::span<std::byte> room, std::uint64_t flags);
    ssize_t read_error(fi_eq_err_entry &entry, std::uint64_t flags);
    int try_wait();
    bool is_empty();

    const bool can_block;
    const EventFd event_fd = open_event_fd(); ///< It rings while anything is queued.
    const Epoll news;                         ///< Of the eventfd, and of the feeds.

private:
    struct Event {
        std::uint32_t type;
        std::vector<std::byte> entry;
        const struct fid *about;
    };
    struct Failure {
        fi_eq_entry entry;
        int error;
        std::vector<std::byte> data;
    };

    bool has_nothing() const { return events_.empty() && requests_.empty() && failures_.empty(); }
    void clear_fd_if_empty() const;

    Use<Fabric> fabric_;
    std::mutex mutex_;
    std::vector<std::byte> error_data_; ///< Of the last error entry.
    std::deque<Event> events_;
    std::deque<Event> requests_; ///< FI_CONNREQ, until poll() has collected what came before.
    std::deque<Failure> failures_;
};

} // namespace weft::ofi
