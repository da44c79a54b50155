// SPDX-License-Identifier: BSD-3-Clause
#include "ompi/pml/wait.hpp"

#include "ompi/pml/request.hpp"

namespace weft::ompi {
namespace {

ompi_request_fns_t original;

/// Waits for the request, passes its status to `use`, and frees it. False if it has not done so.
[[gnu::always_inline]] inline bool try_finish(ompi_request_t *&handle, auto use)
{
    if (handle == &ompi_request_empty) {
        use(handle->req_status);
    } else {
        PooledRequest *request = PooledRequest::from(handle);
        if (!request || request->req_persistent)
            return false;
        // After a failure the request may never complete, and MPI_Waitall must return all the same.
        while (!REQUEST_COMPLETE(request) && !PooledRequest::has_any_failed())
            wait_step();
        if (PooledRequest::has_any_failed()) [[unlikely]]
            return false;
        use(request->req_status);
        request->release();
    }
    handle = MPI_REQUEST_NULL;
    return true;
}

int wait_for_one(ompi_request_t **handle, ompi_status_public_t *status)
{
    const auto copy = [status](const ompi_status_public_t &result) {
        if (status != MPI_STATUS_IGNORE)
            OMPI_COPY_STATUS(status, result, false);
    };
    return try_finish(*handle, copy) ? OMPI_SUCCESS : original.req_wait(handle, status);
}

int wait_for_all(std::size_t count, ompi_request_t **handles, ompi_status_public_t *statuses)
{
    const auto append = [&statuses](const ompi_status_public_t &result) {
        if (statuses != MPI_STATUSES_IGNORE)
            *statuses++ = result;
    };
    for (; count != 0; --count, ++handles)
        if (!try_finish(*handles, append))
            return original.req_wait_all(count, handles, statuses);
    return OMPI_SUCCESS;
}

} // namespace

void replace_waits()
{
    original = ompi_request_functions;
    if (opal_using_threads())
        return;
    ompi_request_functions.req_wait = wait_for_one;
    ompi_request_functions.req_wait_all = wait_for_all;
}

void restore_waits() { ompi_request_functions = original; }

} // namespace weft::ompi
