// SPDX-License-Identifier: BSD-3-Clause
#include "ofi/event_queue.hpp"

#include "ofi/wait_object.hpp"

#include <cstdio>

namespace weft::ofi {
namespace {

ssize_t read(fid_eq *queue, std::uint32_t *event, void *buffer, std::size_t length,
             std::uint64_t flags)
{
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
    const EventQueue &queue = as<EventQueue>(handle);
    if (!queue.can_block)
        return -FI_EINVAL;
    pollfd bell[] = {{queue.bell.descriptor(), POLLIN, 0}};
    for (const Deadline deadline(timeout);;) {
        const ssize_t result = read(handle, event, buffer, length, flags);
        if (result != -FI_EAGAIN || deadline.has_passed() || !deadline.sleep_on(bell))
            return result;
    }
}

const char *explain(fid_eq *, int number, const void *, char *buffer, std::size_t length)
{
    if (!buffer || length == 0)
        return fi_strerror(number);
    std::snprintf(buffer, length, "%s", fi_strerror(number));
    return buffer;
}

int control(fid *handle, int command, void *argument)
{
    const EventQueue &queue = as<EventQueue>(handle);
    if (command == FI_GETWAITOBJ)
        *static_cast<fi_wait_obj *>(argument) = queue.can_block ? FI_WAIT_FD : FI_WAIT_NONE;
    else if (command == FI_GETWAIT && queue.can_block)
        *static_cast<int *>(argument) = queue.bell.descriptor();
    else
        return command == FI_GETWAIT ? -FI_ENODATA : -FI_ENOSYS;
    return 0;
}

fi_ops_eq operations = {
    .size = sizeof operations,
    .read = read,
    .readerr = [](fid_eq *queue, fi_eq_err_entry *entry,
                  std::uint64_t flags) { return as<EventQueue>(queue).read_error(*entry, flags); },
    .write = write,
    .sread = wait_and_read,
    .strerror = explain,
};

} // namespace

fi_ops EventQueue::base_operations =
    base_table(close_unless_used<EventQueue>, unsupported, control);

EventQueue::EventQueue(Fabric &fabric, const fi_eq_attr &attributes)
    : fid_eq{{}, &operations}, can_block(attributes.wait_obj != FI_WAIT_NONE), fabric_(fabric)
{
}

int EventQueue::open(fid_fabric *fabric, fi_eq_attr *attributes, fid_eq **queue, void *context)
{
    if (!attributes || (attributes->flags & ~(FI_WRITE | FI_AFFINITY)) != 0)
        return -FI_EINVAL;
    if (!WaitObject::is_supported(attributes->wait_obj))
        return -FI_ENOSYS;
    return guarded([&] {
        return hand_over(std::make_unique<EventQueue>(as<Fabric>(fabric), *attributes), FI_CLASS_EQ,
                         context, queue);
    });
}

void EventQueue::add(std::uint32_t event, std::span<const std::byte> entry)
{
    const std::scoped_lock lock(mutex_);
    events_.push_back({event, {entry.begin(), entry.end()}});
    bell.ring();
}

void EventQueue::add(std::uint32_t event, const fi_eq_entry &entry)
{
    add(event, std::as_bytes(std::span(&entry, 1)));
}

void EventQueue::add_error(const fi_eq_entry &entry, int error)
{
    const std::scoped_lock lock(mutex_);
    failures_.push_back({entry, error});
    bell.ring();
}

ssize_t EventQueue::read(std::uint32_t *event, std::span<std::byte> room, std::uint64_t flags)
{
    const std::scoped_lock lock(mutex_);
    if (!failures_.empty())
        return -FI_EAVAIL;
    if (events_.empty())
        return -FI_EAGAIN;
    const Event &oldest = events_.front();
    if (room.size() < oldest.entry.size())
        return -FI_ETOOSMALL;
    if (event)
        *event = oldest.type;
    std::ranges::copy(oldest.entry, room.begin());
    const ssize_t length = std::ssize(oldest.entry);
    if ((flags & FI_PEEK) == 0)
        events_.pop_front();
    silence_if_empty();
    return length;
}

ssize_t EventQueue::read_error(fi_eq_err_entry &entry, std::uint64_t flags)
{
    const std::scoped_lock lock(mutex_);
    if (failures_.empty())
        return -FI_EAGAIN;
    const auto [failed, error] = failures_.front();
    void *const own_room = entry.err_data_size != 0 ? entry.err_data : nullptr;
    entry = {failed.fid, failed.context, failed.data, error, error, own_room, 0};
    if ((flags & FI_PEEK) == 0)
        failures_.pop_front();
    silence_if_empty();
    return sizeof entry;
}

int EventQueue::try_wait()
{
    const std::scoped_lock lock(mutex_);
    if (!can_block)
        return -FI_EINVAL;
    return events_.empty() && failures_.empty() ? 0 : -FI_EAGAIN;
}

void EventQueue::silence_if_empty() const
{
    if (events_.empty() && failures_.empty())
        bell.silence();
}

} // namespace weft::ofi
