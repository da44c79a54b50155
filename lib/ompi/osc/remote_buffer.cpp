// SPDX-License-Identifier: BSD-3-Clause
#include "ompi/osc/remote_buffer.hpp"

#include "ompi/osc/dynamic.hpp"

namespace weft::ompi::osc {

RunCursor::RunCursor(const Buffer &buffer)
{
    OBJ_CONSTRUCT(&convertor_, opal_convertor_t);
    opal_convertor_copy_and_prepare_for_send(ompi_mpi_local_convertor, &buffer.type->super,
                                             buffer.count, buffer.base, 0, &convertor_);
}

RunCursor::~RunCursor() { OBJ_DESTRUCT(&convertor_); }

iovec RunCursor::next()
{
    if (unread_.empty()) {
        auto count = static_cast<std::uint32_t>(runs_.size());
        std::size_t length = 0;
        opal_convertor_raw(&convertor_, runs_.data(), &count, &length);
        unread_ = std::span(runs_).first(count);
    }
    return std::exchange(unread_, unread_.subspan(1)).front();
}

RemoteBuffer::RemoteBuffer(Window &window, const TargetBuffer &target, std::size_t length)
    : peer_(window.peer(target.rank)), buffer_{nullptr, target.count, target.type}, length_(length)
{
    require(length <= target.length(), MPI_ERR_TRUNCATE);
    const Offer &offer = window.target(target.rank).offer;
    std::int64_t offset = 0;
    require(!__builtin_mul_overflow(target.displacement, offer.displacement_unit, &offset),
            MPI_ERR_RMA_RANGE);
    buffer_.base =
        reinterpret_cast<void *>(offer.memory.address + static_cast<std::uint64_t>(offset));
    if (window.is_dynamic) {
        table_ = current_table(window, target.rank);
        extents_ = table_->extents;
    } else {
        extents_ = {&offer.memory, 1};
    }
    for_each_piece([](const Piece &) {});
}

} // namespace weft::ompi::osc
