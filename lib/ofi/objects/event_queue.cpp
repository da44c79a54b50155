// SPDX-License-Identifier: BSD-3-Clause
#include "ofi/objects/event_queue.hpp"

#include "ofi/objects/event_feed.hpp"
#include "runtime/unwinding.hpp"

#include <weft/connection.h>

#include <cstdio>
#include <cstring>

namespace weft::ofi {
namespace {

ssize_t read(fid_eq *queue, std::uint32_t *event, void *buffer, std::size_t length,
             std::uint64_t flags)
{
    as<EventQueue>(queue).poll();
    return as<EventQueue>(queue).read(event, {static_cast<std::byte *>(buffer), length}, flags);
}

ssize_t write(fid_eq *queue, std::uint32_t event, const void *buffer, std::size_t length,
              std::uint64_t)
{
    return guarded([&] {
        as<EventQueue>(queue).add(event, {static_cast<const std::byte *>(buffer), length});
        return static_cast<ssize_t>(length);
    });
}

ssize_t wait_and_read(fid_eq *handle, std::uint32_t *event, void *buffer, std::size_t length,
                      int timeout, std::uint64_t flags)
{
    EventQueue &queue = as<EventQueue>(handle);
    if (!queue.can_block)
        return -FI_EINVAL;
    pollfd news[] = {{queue.news.descriptor(), POLLIN, 0}};
    return guarded([&] {
        for (Deadline deadline(timeout);;) {
            const ssize_t result = read(handle, event, buffer, length, flags);
            if (result != -FI_EAGAIN || deadline.has_passed() ||
                (queue.try_wait() == 0 ? !deadline.sleep_on(news) : deadline.was_signalled()))
                return result;
        }
    });
}

const char *explain(fid_eq *, int number, const void *, char *buffer, std::size_t length)
{
    if (!buffer || length == 0)
        return fi_strerror(number);
    std::snprintf(buffer, length, "%s", fi_strerror(number));
    return buffer;
}

int control_events(fid *handle, int command, void *argument)
{
    const EventQueue &queue = as<EventQueue>(handle);
    return control_wait(queue.can_block ? &queue.news : nullptr, command, argument);
}

fi_ops_eq event_operations = {
    .size = sizeof event_operations,
    .read = read,
    .readerr =
        [](fid_eq *queue, fi_eq_err_entry *entry, std::uint64_t flags) {
            return guarded([&] { return as<EventQueue>(queue).read_error(*entry, flags); });
        },
    .write = write,
    .sread = wait_and_read,
    .strerror = explain,
};

} // namespace

fi_ops EventQueue::base_operations = base_table(
    close_in_wait_set<EventQueue, close_unless_used<EventQueue>>, unsupported, control_events);

EventQueue::EventQueue(Fabric &fabric, const fi_eq_attr &attributes)
    : fid_eq{{}, &event_operations}, can_block(attributes.wait_obj != FI_WAIT_NONE), fabric_(fabric)
{
    if (!news.watch(event_fd.descriptor()))
        throw std::bad_alloc();
}

EventQueue::~EventQueue() { EventFeed::drop_all_of(this); }

int EventQueue::open(fid_fabric *fabric, fi_eq_attr *attributes, fid_eq **queue, void *context)
{
    if (!attributes || (attributes->flags & ~(FI_WRITE | FI_AFFINITY)) != 0)
        return -FI_EINVAL;
    if (!WaitObject::is_supported(attributes->wait_obj))
        return -FI_ENOSYS;
    return guarded([&] {
        return release_to_app(std::make_unique<EventQueue>(as<Fabric>(fabric), *attributes),
                              FI_CLASS_EQ, context, queue);
    });
}

void EventQueue::add(std::uint32_t event, std::span<const std::byte> entry, const struct fid *about)
{
    const std::scoped_lock lock(mutex_);
    (event == FI_CONNREQ && about ? requests_ : events_)
        .push_back({event, {entry.begin(), entry.end()}, about});
    event_fd.ring();
}

void EventQueue::add(std::uint32_t event, const fi_eq_entry &entry)
{
    add(event, std::as_bytes(std::span(&entry, 1)));
}

void EventQueue::add_connection_event(std::uint32_t event, struct fid *about, InfoPtr info,
                                      std::span<const std::byte> data)
{
    const void *const head[] = {about, info.get()};
    static_assert(sizeof head == sizeof(fi_eq_cm_entry));
    std::vector<std::byte> entry(sizeof head + data.size());
    std::memcpy(entry.data(), head, sizeof head);
    std::ranges::copy(data, entry.begin() + sizeof head);
    add(event, entry, about);
    std::ignore = info.release(); // It is the reader's now.
}

void EventQueue::forget(const struct fid *about)
{
    const std::scoped_lock lock(mutex_);
    for (std::deque<Event> *list : {&events_, &requests_}) {
        for (const Event &event : *list)
            if (event.about == about && event.type == FI_CONNREQ)
                fi_freeinfo(reinterpret_cast<const fi_eq_cm_entry *>(event.entry.data())->info);
        std::erase_if(*list, [about](const Event &event) { return event.about == about; });
    }
    std::erase_if(failures_,
                  [about](const Failure &failure) { return failure.entry.fid == about; });
    clear_fd_if_empty();
}

void EventQueue::add_error(const fi_eq_entry &entry, int error, std::span<const std::byte> data)
{
    const std::scoped_lock lock(mutex_);
    failures_.push_back({entry, error, {data.begin(), data.end()}});
    event_fd.ring();
}

// A client's request must not overtake the FI_CONNECTED of its last one. That was complete by the
// time that it asked, but in another domain, which may have been polled just before.
void EventQueue::poll()
{
    EventFeed::poll_all_of(*this);
    std::unique_lock lock(mutex_);
    std::size_t count = requests_.size();
    if (count == 0)
        return;
    lock.unlock();
    EventFeed::poll_all_of(*this);
    lock.lock();
    if_memory_allows([&] {
        for (; count != 0 && !requests_.empty(); --count, requests_.pop_front())
            events_.push_back(std::move(requests_.front()));
    });
}

ssize_t EventQueue::read(std::uint32_t *event, std::span<std::byte> room, std::uint64_t flags)
{
    const std::scoped_lock lock(mutex_);
    if (!failures_.empty())
        return -FI_EAVAIL;
    if (events_.empty())
        return -FI_EAGAIN;
    const Event &oldest = events_.front();
    // Private data is cut to the room.
    const bool has_private_data = oldest.about && oldest.type != FI_JOIN_COMPLETE;
    const std::size_t least = has_private_data ? sizeof(fi_eq_cm_entry) : oldest.entry.size();
    if (room.size() < least)
        return -FI_ETOOSMALL;
    if (event)
        *event = oldest.type;
    const ssize_t length = std::min(std::ssize(oldest.entry), std::ssize(room));
    std::copy_n(oldest.entry.begin(), length, room.begin());
    if ((flags & FI_PEEK) == 0)
        events_.pop_front();
    clear_fd_if_empty();
    return length;
}

ssize_t EventQueue::read_error(fi_eq_err_entry &entry, std::uint64_t flags)
{
    const std::scoped_lock lock(mutex_);
    if (failures_.empty())
        return -FI_EAGAIN;
    const auto &[failed, error, data] = failures_.front();
    // An entry that is used again still points at our own copy.
    std::span room(static_cast<std::byte *>(entry.err_data), entry.err_data_size);
    if (room.empty() || !room.data() || room.data() == error_data_.data()) {
        error_data_.resize(WEFT_MAX_PRIVATE);
        room = data.empty() ? std::span<std::byte>() : error_data_;
    }
    const std::size_t length = std::min(room.size(), data.size());
    std::copy_n(data.begin(), length, room.begin());
    entry = {failed.fid, failed.context, failed.data, error, error, room.data(), length};
    if ((flags & FI_PEEK) == 0)
        failures_.pop_front();
    clear_fd_if_empty();
    return sizeof entry;
}

int EventQueue::try_wait()
{
    if (!can_block)
        return -FI_EINVAL;
    {
        const std::scoped_lock lock(mutex_);
        clear_fd_if_empty();
    }
    return EventFeed::arm_all_of(*this) && is_empty() ? 0 : -FI_EAGAIN;
}

bool EventQueue::is_empty()
{
    const std::scoped_lock lock(mutex_);
    return has_nothing();
}

void EventQueue::clear_fd_if_empty() const
{
    if (has_nothing())
        event_fd.clear();
}

} // namespace weft::ofi
