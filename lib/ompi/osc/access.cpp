// SPDX-License-Identifier: BSD-3-Clause
#include "ompi/osc/access.hpp"

#include <ompi/request/request.h>

namespace weft::ompi::osc {
namespace {

/// Of the packed copies of all Transfers. Above the limit, an access that needs one waits.
std::atomic<std::size_t> staged_bytes;
constexpr std::size_t staging_limit = 8 << 20;

} // namespace

/// It counts as one of the target's accesses, and deletes itself after its last release().
class Transfer final : public Batch {
public:
    explicit Transfer(Batch &accesses) : accesses_(accesses)
    {
        accesses.hold();
        hold(); // For the Access.
    }

    void release(int error) override
    {
        if (!count_down(error))
            return;
        error = wait();
        source.finish(0);
        destination.finish(error == MPI_SUCCESS && is_committed ? fetched : 0);
        if (staged != 0)
            staged_bytes -= staged;
        if (request) {
            request->req_status.MPI_ERROR = error;
            ompi_request_complete(request, true);
            OBJ_RELEASE(request);
        }
        accesses_.release(error);
        delete this;
    }

    Staging source;
    Staging destination;
    std::size_t staged = 0; ///< Its part of `staged_bytes`.
    std::size_t fetched = 0;
    bool is_committed = false; ///< The call has posted all its operations.
    ompi_request_t *request = nullptr;

private:
    Batch &accesses_;
};

namespace {

int free_request(ompi_request_t **handle)
{
    ompi_request_t *request = std::exchange(*handle, &ompi_request_null.request);
    OMPI_REQUEST_FINI(request);
    OBJ_RELEASE(request);
    return OMPI_SUCCESS;
}

ompi_request_t *new_request(ompi_win_t *win)
{
    ompi_request_t *request = OBJ_NEW(ompi_request_t);
    require(request != nullptr, MPI_ERR_NO_MEM);
    OMPI_REQUEST_INIT(request, false);
    request->req_type = OMPI_REQUEST_WIN;
    request->req_state = OMPI_REQUEST_ACTIVE;
    request->req_status = ompi_status_empty;
    request->req_free = free_request;
    request->req_mpi_object.win = win;
    return request;
}

void *allocated(void *copy)
{
    require(copy != nullptr, MPI_ERR_NO_MEM);
    return copy;
}

} // namespace

Transfer &Access::transfer()
{
    if (!transfer_)
        transfer_ = new Transfer(accesses_);
    return *transfer_;
}

Transfer &Access::make_room(const Buffer &buffer)
{
    // An access that has one copy already would wait for itself.
    while (!transfer_ && staged_bytes > staging_limit)
        wait_step();
    transfer().staged += buffer.length();
    staged_bytes += buffer.length();
    return *transfer_;
}

void *Access::pack(const Buffer &buffer)
{
    return allocated(make_room(buffer).source.for_send(buffer));
}

void *Access::unpack_later(const Buffer &buffer, std::size_t length)
{
    make_room(buffer).fetched = length;
    return allocated(transfer_->destination.for_receive(buffer));
}

Batch &Access::own_batch()
{
    if (request_)
        transfer().request = new_request(win_);
    return *transfer_;
}

void Access::commit()
{
    transfer_->is_committed = true;
    if (request_) {
        *request_ = transfer_->request;
        OBJ_RETAIN(*request_);
    }
}

void Access::let_go() { transfer_->release(MPI_SUCCESS); }

void put(Access &access, const Buffer &origin, const TargetBuffer &target)
{
    const RemoteBuffer remote(access.window(), target, origin.length());
    const std::byte *source = access.source(origin);
    access.start([&](Batch &batch) {
        remote.for_each_piece([&](const Piece &piece) {
            batch.write(piece.place, source + piece.offset, piece.length,
                        remote.flags_for(piece.offset + piece.length));
        });
    });
}

void get(Access &access, const Buffer &origin, const TargetBuffer &target)
{
    const RemoteBuffer remote(access.window(), target, target.length());
    std::byte *destination = access.destination(origin, target.length());
    access.start([&](Batch &batch) {
        remote.for_each_piece([&](const Piece &piece) {
            batch.read(piece.place, destination + piece.offset, piece.length,
                       remote.flags_for(piece.offset + piece.length));
        });
    });
}

} // namespace weft::ompi::osc
