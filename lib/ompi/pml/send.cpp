// SPDX-License-Identifier: BSD-3-Clause
// Sends. A ready send is a standard one.
#include "ompi/pml/calls.hpp"
#include "ompi/pml/request.hpp"

namespace weft::ompi {
namespace {

[[gnu::always_inline]] inline Outcome post_send(Request &request, const void *bytes,
                                                std::size_t length, const Envelope &to,
                                                std::uint32_t level)
{
    weft_send_op op{};
    if (!to.address(op)) [[unlikely]] {
        request.staging.finish(0);
        return MPI_ERR_OTHER;
    }
    op.buffer = bytes;
    op.length = length;
    op.context = request.as_context();
    op.flags |= level;
    return request.posted(post<core::send>(op));
}

/// A request of its own carries the copy, so the caller's is complete at once.
Outcome send_buffered(const Buffer &buffer, const Envelope &to)
{
    ompi_request_t *carrier = nullptr;
    const int result = PooledRequest::start(to.comm, &carrier, [&](Request &request) {
        // An empty message needs no space.
        const std::size_t length = buffer.length();
        const void *bytes = length == 0 ? nullptr : request.staging.for_buffered_send(buffer);
        return bytes || length == 0 ? post_send(request, bytes, length, to, WEFT_AT_ONCE)
                                    : MPI_ERR_BUFFER;
    });
    return result == MPI_SUCCESS ? ompi_request_free(&carrier) : result;
}

[[gnu::noinline]] Outcome start_any_send(Request &request, Buffer buffer, Envelope to,
                                         mca_pml_base_send_mode_t mode)
{
    if (mode == MCA_PML_BASE_SEND_BUFFERED)
        return send_buffered(buffer, to);
    const void *bytes = buffer.start();
    if (!buffer.is_contiguous()) {
        bytes = request.staging.for_send(buffer);
        if (!bytes)
            return MPI_ERR_NO_MEM;
    }
    return post_send(request, bytes, buffer.length(), to,
                     mode == MCA_PML_BASE_SEND_SYNCHRONOUS ? WEFT_DELIVERED : WEFT_AT_ONCE);
}

/// The core's code is much shorter if the flags are a constant.
[[gnu::always_inline]] inline Outcome start_send(Request &request, const Buffer &buffer,
                                                 const Envelope &to, mca_pml_base_send_mode_t mode)
{
    if (mode == MCA_PML_BASE_SEND_STANDARD && buffer.is_contiguous()) [[likely]]
        return post_send(request, buffer.start(), buffer.length(), to, WEFT_AT_ONCE);
    return start_any_send(request, buffer, to, mode);
}

} // namespace

[[gnu::flatten]] int send(const void *base, std::size_t count, ompi_datatype_t *type, int rank,
                          int tag, mca_pml_base_send_mode_t mode, ompi_communicator_t *comm)
{
    Request request;
    return request.wait(start_send(request, {base, count, type}, {rank, tag, comm}, mode),
                        MPI_STATUS_IGNORE);
}

[[gnu::flatten]] int isend(const void *base, std::size_t count, ompi_datatype_t *type, int rank,
                           int tag, mca_pml_base_send_mode_t mode, ompi_communicator_t *comm,
                           ompi_request_t **handle)
{
    return PooledRequest::start(comm, handle, [&](Request &request) {
        return start_send(request, {base, count, type}, {rank, tag, comm}, mode);
    });
}

int isend_init(const void *base, std::size_t count, ompi_datatype_t *type, int rank, int tag,
               mca_pml_base_send_mode_t mode, ompi_communicator_t *comm, ompi_request_t **handle)
{
    const auto start = [](Request &request, const Recipe &recipe) {
        return start_send(request, recipe.buffer, recipe.envelope, recipe.mode);
    };
    return PooledRequest::make_persistent({start, {base, count, type}, {rank, tag, comm}, mode},
                                          handle);
}

} // namespace weft::ompi
