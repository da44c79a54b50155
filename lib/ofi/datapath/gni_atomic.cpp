// SPDX-License-Identifier: BSD-3-Clause
// The GNI provider's and-xor, as its fi_ext_gni.h declares it.
#include "ofi/datapath/posting.hpp"

#include <cstring>

namespace weft::ofi {
namespace {

enum NativeAtomic : std::uint8_t { and_xor = 0x20, and_xor_32, fetch_and_xor, fetch_and_xor_32 };

/// `masks` is two words of 64 bits, whatever the size of the target: one to and, and one to xor.
ssize_t post_and_xor(Endpoint &self, const void *masks, std::size_t count, void *result,
                     fi_addr_t peer, std::uint64_t offset, std::uint64_t key, fi_datatype type,
                     int kind, void *context)
{
    const bool is_short = kind == and_xor_32 || kind == fetch_and_xor_32;
    if (kind < and_xor || kind > fetch_and_xor_32 || type >= types.size() ||
        weft_atomic_size(WEFT_OP_AND_XOR, types[type]) != (is_short ? 4 : 8))
        return -FI_EOPNOTSUPP;
    if (!masks || count != 1 || (kind >= fetch_and_xor && !result))
        return -FI_EINVAL;
    std::uint64_t words[2];
    std::memcpy(words, masks, sizeof words);
    const std::uint32_t halves[] = {std::uint32_t(words[0]), std::uint32_t(words[1])};
    weft_atomic_op op{};
    op.operand = is_short ? static_cast<const void *>(&halves[0]) : &words[0];
    op.compare = is_short ? static_cast<const void *>(&halves[1]) : &words[1];
    op.result = kind >= fetch_and_xor ? result : nullptr;
    op.count = 1;
    op.key = key;
    op.offset = offset;
    op.context = context;
    op.flags = self.transmit_flags(self.transmit.op_flags) & ~WEFT_INJECT;
    op.op = WEFT_OP_AND_XOR;
    op.type = static_cast<std::uint16_t>(types[type]);
    return self.post<core::atomic>(op, peer);
}

std::size_t native_atomic(fid_ep *handle, const void *masks, std::size_t count, void *,
                          void *result, void *, fi_addr_t peer, std::uint64_t offset,
                          std::uint64_t key, fi_datatype type, int kind, void *context)
{
    return static_cast<std::size_t>(post_and_xor(as<Endpoint>(handle), masks, count, result, peer,
                                                 offset, key, type, kind, context));
}

struct {
    int (*set_value)(fid *, int, void *) = unsupported;
    int (*get_value)(fid *, int, void *) = unsupported;
    decltype(&native_atomic) atomic = native_atomic;
} gni_operations;

} // namespace

int open_atomic_extension(fid *, const char *wanted, std::uint64_t flags, void **operations, void *)
{
    if (!wanted || std::strcmp(wanted, "ep ops 1") != 0)
        return -FI_ENOSYS;
    if (flags != 0)
        return -FI_EBADFLAGS;
    *operations = &gni_operations;
    return 0;
}

} // namespace weft::ofi
