// SPDX-License-Identifier: BSD-3-Clause
// Receives, of a message that is still to be matched or of one that a matched probe has claimed.
#include "ompi/pml/calls.hpp"
#include "ompi/pml/request.hpp"

#include <ompi/message/message.h>

namespace weft::ompi {
namespace {

/// Points `op` at the request and its buffer. False if memory runs out.
[[gnu::always_inline]] inline bool aim(weft_recv_op &op, Request &request, const Buffer &buffer)
{
    op.context = request.as_context();
    op.length = buffer.length();
    if (buffer.is_contiguous()) [[likely]] {
        op.buffer = buffer.start();
        return true;
    }
    op.buffer = request.staging.for_receive(buffer);
    return op.buffer != nullptr;
}

[[gnu::always_inline]] inline Outcome start_receive(Request &request, const Buffer &buffer,
                                                    const Envelope &from, bool is_blocking = false)
{
    weft_recv_op op{};
    if (!from.address(op, is_blocking)) [[unlikely]]
        return MPI_ERR_OTHER;
    return aim(op, request, buffer) ? request.posted(post<core::recv>(op)) : MPI_ERR_NO_MEM;
}

[[gnu::always_inline]] inline int receive_and_wait(const Buffer &buffer, const Envelope &from,
                                                   ompi_status_public_t *status)
{
    Request request;
    return request.wait(start_receive(request, buffer, from, true), status);
}

/// It has the arguments of recv(), which can then jump here and need keep nothing for it.
[[gnu::noinline, gnu::flatten]] int recv_among_threads(void *base, std::size_t count,
                                                       ompi_datatype_t *type, int rank, int tag,
                                                       ompi_communicator_t *comm,
                                                       ompi_status_public_t *status)
{
    const CommunicatorHold hold(comm);
    return receive_and_wait({base, count, type}, {rank, tag, comm}, status);
}

Outcome start_claimed(Request &request, const Buffer &buffer, const ompi_message_t &message)
{
    weft_recv_op op{};
    if (!aim(op, request, buffer))
        return MPI_ERR_NO_MEM;
    return request.posted(
        weft_claim(context.endpoint, reinterpret_cast<weft_message>(message.req_ptr), &op));
}

void free_message(ompi_message_t **message)
{
    OBJ_RELEASE((*message)->comm);
    ompi_message_return(std::exchange(*message, MPI_MESSAGE_NULL));
}

} // namespace

[[gnu::flatten]] int recv(void *base, std::size_t count, ompi_datatype_t *type, int rank, int tag,
                          ompi_communicator_t *comm, ompi_status_public_t *status)
{
    if (opal_using_threads()) [[unlikely]]
        return recv_among_threads(base, count, type, rank, tag, comm, status);
    return receive_and_wait({base, count, type}, {rank, tag, comm}, status);
}

[[gnu::flatten]] int irecv(void *base, std::size_t count, ompi_datatype_t *type, int rank, int tag,
                           ompi_communicator_t *comm, ompi_request_t **handle)
{
    return PooledRequest::start(comm, handle, [&](Request &request) {
        return start_receive(request, {base, count, type}, {rank, tag, comm});
    });
}

int irecv_init(void *base, std::size_t count, ompi_datatype_t *type, int rank, int tag,
               ompi_communicator_t *comm, ompi_request_t **handle)
{
    const auto start = [](Request &request, const Recipe &recipe) {
        return start_receive(request, recipe.buffer, recipe.envelope);
    };
    return PooledRequest::make_persistent({start, {base, count, type}, {rank, tag, comm}, {}},
                                          handle);
}

int mrecv(void *base, std::size_t count, ompi_datatype_t *type, ompi_message_t **message,
          ompi_status_public_t *status)
{
    Request request;
    const int result = request.wait(start_claimed(request, {base, count, type}, **message), status);
    free_message(message);
    return result;
}

int imrecv(void *base, std::size_t count, ompi_datatype_t *type, ompi_message_t **message,
           ompi_request_t **handle)
{
    const int result = PooledRequest::start((*message)->comm, handle, [&](Request &request) {
        return start_claimed(request, {base, count, type}, **message);
    });
    free_message(message);
    return result;
}

} // namespace weft::ompi
