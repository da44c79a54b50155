// SPDX-License-Identifier: BSD-3-Clause
// fi_atomic(3).
#include "ofi/datapath/posting.hpp"

#include <rdma/fi_atomic.h>

namespace weft::ofi {
namespace {

enum class Kind { plain, fetching, comparing };

/// 0 if there is no such operation.
std::size_t element_size(Kind kind, fi_datatype type, fi_op op)
{
    static const std::size_t known =
        fi_version() >= FI_VERSION(2, 0) ? operators.size() : FI_MSWAP + 1;
    if (type >= types.size() || op >= known)
        return 0;
    const bool compares = op >= FI_CSWAP && op <= FI_MSWAP;
    if (compares != (kind == Kind::comparing) || (op == FI_ATOMIC_READ && kind == Kind::plain))
        return 0;
    return weft_atomic_size(operators[op], types[type]);
}

using Elements = std::span<const fi_ioc>;

/// Saturates, so that no absurd count passes for a small one.
std::size_t count_of_all(Elements parts)
{
    std::size_t count = 0;
    for (const fi_ioc &part : parts)
        count += std::min<std::size_t>(part.count, WEFT_MAX_ATOMIC + 1);
    return count;
}

/// Operands in one piece. Weft copies them before its call returns.
class Joined {
public:
    Joined(Elements parts, std::size_t size) : bytes(parts.size() == 1 ? parts[0].addr : room_)
    {
        if (parts.size() == 1)
            return;
        std::byte *end = room_;
        for (const fi_ioc &part : parts)
            end = std::copy_n(static_cast<const std::byte *>(part.addr), part.count * size, end);
    }

    const void *const bytes;

private:
    std::byte room_[WEFT_MAX_ATOMIC];
};

struct Request {
    Kind kind;
    Elements operands;
    Elements compared;
    Elements results;
    fi_addr_t peer;
    std::uint64_t offset;
    std::uint64_t key;
    fi_datatype type;
    fi_op op;
    void *context;
    std::uint64_t data = 0;
    std::span<const fi_rma_ioc> targets = {}; ///< In place of `offset` and `key`, if several.
};

ssize_t post(Endpoint &self, Request request, std::uint32_t flags)
{
    const std::size_t size = element_size(request.kind, request.type, request.op);
    if (size == 0)
        return -FI_EOPNOTSUPP;
    if (request.op == FI_ATOMIC_READ)
        request.operands = {};
    const std::size_t count =
        count_of_all(request.op == FI_ATOMIC_READ ? request.results : request.operands);
    if (count * size > WEFT_MAX_ATOMIC || request.results.size() > WEFT_MAX_SEGMENTS)
        return -FI_EMSGSIZE;
    if ((request.kind != Kind::plain && count_of_all(request.results) != count) ||
        (request.kind == Kind::comparing && count_of_all(request.compared) != count))
        return -FI_EINVAL;

    const Joined operands(request.operands, size);
    const Joined compared(request.compared, size);
    std::array<weft_segment, WEFT_MAX_SEGMENTS> results;
    std::ranges::transform(request.results, results.begin(), [&](const fi_ioc &part) {
        return weft_segment{part.addr, part.count * size};
    });
    weft_atomic_op op = {.operand = request.operands.empty() ? nullptr : operands.bytes,
                         .compare = request.compared.empty() ? nullptr : compared.bytes,
                         .result = request.results.size() == 1 ? results[0].base : nullptr,
                         .count = count,
                         .peer = AddressVector::no_peer,
                         .key = request.key,
                         .offset = request.offset,
                         .data = request.data,
                         .context = request.context,
                         .segments = results.data(),
                         .segment_count = static_cast<std::uint32_t>(
                             request.results.size() == 1 ? 0 : request.results.size()),
                         .flags = flags & ~WEFT_INJECT,
                         .op = static_cast<std::uint16_t>(operators[request.op]),
                         .type = static_cast<std::uint16_t>(types[request.type])};
    if (request.targets.size() > 1) [[unlikely]]
        return post_split<core::atomic_split>(self, op, request.peer, request.targets);
    return self.post<core::atomic>(op, request.peer);
}

ssize_t post(fid_ep *handle, const Request &request)
{
    Endpoint &self = as<Endpoint>(handle);
    return post(self, request, self.transmit_flags(self.transmit.op_flags));
}

ssize_t post(fid_ep *handle, Kind kind, const fi_msg_atomic &message, Elements compared,
             Elements results, std::uint64_t flags)
{
    Endpoint &self = as<Endpoint>(handle);
    if (!can_transmit_with(flags) || (flags & FI_TAGGED) != 0)
        return -FI_EBADFLAGS;
    if (message.rma_iov_count == 0)
        return -FI_EINVAL;
    return post(self,
                {kind,
                 Elements(message.msg_iov, message.iov_count),
                 compared,
                 results,
                 message.addr,
                 message.rma_iov->addr,
                 message.rma_iov->key,
                 message.datatype,
                 message.op,
                 message.context,
                 message.data,
                 {message.rma_iov, message.rma_iov_count}},
                self.transmit_flags(flags));
}

std::array<fi_ioc, 1> only(const void *elements, std::size_t count)
{
    return {{{const_cast<void *>(elements), count}}};
}

ssize_t write(fid_ep *handle, const void *operands, std::size_t count, void *, fi_addr_t peer,
              std::uint64_t offset, std::uint64_t key, fi_datatype type, fi_op op, void *context)
{
    return post(handle,
                {Kind::plain, only(operands, count), {}, {}, peer, offset, key, type, op, context});
}

ssize_t writev(fid_ep *handle, const fi_ioc *operands, void **, std::size_t parts, fi_addr_t peer,
               std::uint64_t offset, std::uint64_t key, fi_datatype type, fi_op op, void *context)
{
    return post(handle,
                {Kind::plain, {operands, parts}, {}, {}, peer, offset, key, type, op, context});
}

ssize_t writemsg(fid_ep *handle, const fi_msg_atomic *message, std::uint64_t flags)
{
    return post(handle, Kind::plain, *message, {}, {}, flags);
}

ssize_t inject(fid_ep *handle, const void *operands, std::size_t count, fi_addr_t peer,
               std::uint64_t offset, std::uint64_t key, fi_datatype type, fi_op op)
{
    return post(as<Endpoint>(handle),
                {Kind::plain, only(operands, count), {}, {}, peer, offset, key, type, op, nullptr},
                injected);
}

ssize_t fetch(fid_ep *handle, const void *operands, std::size_t count, void *, void *results,
              void *, fi_addr_t peer, std::uint64_t offset, std::uint64_t key, fi_datatype type,
              fi_op op, void *context)
{
    return post(handle, {Kind::fetching, only(operands, count), Elements(), only(results, count),
                         peer, offset, key, type, op, context});
}

ssize_t fetchv(fid_ep *handle, const fi_ioc *operands, void **, std::size_t parts, fi_ioc *results,
               void **, std::size_t result_parts, fi_addr_t peer, std::uint64_t offset,
               std::uint64_t key, fi_datatype type, fi_op op, void *context)
{
    return post(handle, {Kind::fetching, Elements(operands, parts), Elements(),
                         Elements(results, result_parts), peer, offset, key, type, op, context});
}

ssize_t fetchmsg(fid_ep *handle, const fi_msg_atomic *message, fi_ioc *results, void **,
                 std::size_t result_parts, std::uint64_t flags)
{
    return post(handle, Kind::fetching, *message, {}, {results, result_parts}, flags);
}

ssize_t compare(fid_ep *handle, const void *operands, std::size_t count, void *,
                const void *compared, void *, void *results, void *, fi_addr_t peer,
                std::uint64_t offset, std::uint64_t key, fi_datatype type, fi_op op, void *context)
{
    return post(handle, {Kind::comparing, only(operands, count), only(compared, count),
                         only(results, count), peer, offset, key, type, op, context});
}

ssize_t comparev(fid_ep *handle, const fi_ioc *operands, void **, std::size_t parts,
                 const fi_ioc *compared, void **, std::size_t compared_parts, fi_ioc *results,
                 void **, std::size_t result_parts, fi_addr_t peer, std::uint64_t offset,
                 std::uint64_t key, fi_datatype type, fi_op op, void *context)
{
    return post(handle,
                {Kind::comparing, Elements(operands, parts), Elements(compared, compared_parts),
                 Elements(results, result_parts), peer, offset, key, type, op, context});
}

ssize_t comparemsg(fid_ep *handle, const fi_msg_atomic *message, const fi_ioc *compared, void **,
                   std::size_t compared_parts, fi_ioc *results, void **, std::size_t result_parts,
                   std::uint64_t flags)
{
    return post(handle, Kind::comparing, *message, {compared, compared_parts},
                {results, result_parts}, flags);
}

template <Kind kind>
int valid(fid_ep *, fi_datatype type, fi_op op, std::size_t *count)
{
    const std::size_t size = element_size(kind, type, op);
    if (size == 0)
        return -FI_EOPNOTSUPP;
    if (count)
        *count = WEFT_MAX_ATOMIC / size;
    return 0;
}

} // namespace

int query_atomic(fid_domain *, fi_datatype type, fi_op op, fi_atomic_attr *attributes,
                 std::uint64_t flags)
{
    if (flags != 0 && flags != FI_FETCH_ATOMIC && flags != FI_COMPARE_ATOMIC)
        return (flags & FI_TAGGED) != 0 ? -FI_EOPNOTSUPP : -FI_EBADFLAGS;
    const Kind fetching = flags == FI_FETCH_ATOMIC ? Kind::fetching : Kind::comparing;
    const std::size_t size = element_size(flags == 0 ? Kind::plain : fetching, type, op);
    if (size == 0)
        return -FI_EOPNOTSUPP;
    if (attributes)
        *attributes = {.count = WEFT_MAX_ATOMIC / size, .size = size};
    return 0;
}

fi_ops_atomic atomic_operations = {
    .size = sizeof atomic_operations,
    .write = write,
    .writev = writev,
    .writemsg = writemsg,
    .inject = inject,
    .readwrite = fetch,
    .readwritev = fetchv,
    .readwritemsg = fetchmsg,
    .compwrite = compare,
    .compwritev = comparev,
    .compwritemsg = comparemsg,
    .writevalid = valid<Kind::plain>,
    .readwritevalid = valid<Kind::fetching>,
    .compwritevalid = valid<Kind::comparing>,
};

} // namespace weft::ofi
