// SPDX-License-Identifier: BSD-3-Clause
// Fences, and post, start, complete and wait. The latter exchange empty messages on the window's
// own communicator.
#include "ompi/osc/epochs.hpp"

#include <ompi/mca/pml/pml.h>
#include <ompi/request/request.h>

#include <algorithm>

namespace weft::ompi::osc {
namespace {

enum Tag { posted_tag, completed_tag };

using Requests = std::vector<ompi_request_t *>;

// These add to `requests`, and return an error.

int notify(Window &window, int rank, Tag tag, Requests &requests)
{
    ompi_request_t *request = nullptr;
    const int error = MCA_PML_CALL(isend(nullptr, 0, MPI_BYTE, rank, tag,
                                         MCA_PML_BASE_SEND_STANDARD, window.comm(), &request));
    if (error == MPI_SUCCESS)
        requests.push_back(request);
    return error;
}

int expect(Window &window, int rank, Tag tag, Requests &requests)
{
    ompi_request_t *request = nullptr;
    const int error = MCA_PML_CALL(irecv(nullptr, 0, MPI_BYTE, rank, tag, window.comm(), &request));
    if (error == MPI_SUCCESS)
        requests.push_back(request);
    return error;
}

int wait_and_free(Requests requests)
{
    int error = MPI_SUCCESS;
    for (ompi_request_t *&request : requests) {
        ompi_request_wait_completion(request);
        error = first_error(error, request->req_status.MPI_ERROR);
        ompi_request_free(&request);
    }
    return error;
}

/// Makes `call` for every rank, even after an error, and waits for all.
int exchange(Window &window, std::span<const int> ranks, Tag tag, auto call)
{
    Requests requests;
    int error = MPI_SUCCESS;
    for (const int rank : ranks)
        error = first_error(error, call(window, rank, tag, requests));
    return first_error(error, wait_and_free(std::move(requests)));
}

} // namespace

void fence(Window &window, int promises)
{
    require(!window.exposure, MPI_ERR_RMA_SYNC);
    open_epoch(window, Epoch::fence);
    const int error = error_of([&] { flush_all(window); });
    if ((promises & MPI_MODE_NOSUCCEED) != 0)
        window.epoch = Epoch::none;
    // Even with MPI_MODE_NOPRECEDE: no access may overtake the target's own stores.
    check(first_error(error, window.barrier()));
}

void post(Window &window, ompi_group_t *origins, int promises)
{
    require(!window.exposure, MPI_ERR_RMA_SYNC);
    const std::vector<int> ranks = window.ranks_of(origins);
    Requests &requests = window.exposure.emplace();
    for (const int rank : ranks) {
        check(expect(window, rank, completed_tag, requests));
        if ((promises & MPI_MODE_NOCHECK) == 0)
            check(notify(window, rank, posted_tag, requests));
    }
}

void start(Window &window, ompi_group_t *targets, int promises)
{
    std::vector<int> ranks = window.ranks_of(targets);
    open_epoch(window, Epoch::start);
    try {
        if ((promises & MPI_MODE_NOCHECK) == 0)
            check(exchange(window, ranks, posted_tag, expect));
    } catch (const MpiError &) {
        window.epoch = Epoch::none;
        throw;
    }
    for (const int rank : ranks)
        window.target(rank).grant = Grant::without_lock;
    window.started = std::move(ranks);
}

void complete(Window &window)
{
    require(window.epoch == Epoch::start, MPI_ERR_RMA_SYNC);
    int error = MPI_SUCCESS;
    for (const int rank : window.started) {
        error = first_error(error, window.target(rank).accesses.wait());
        window.target(rank).grant = Grant::none;
    }
    window.epoch = Epoch::none;
    check(first_error(error, exchange(window, window.started, completed_tag, notify)));
}

void wait(Window &window)
{
    std::optional<Requests> requests = std::exchange(window.exposure, {});
    check(requests ? wait_and_free(std::move(*requests)) : MPI_ERR_RMA_SYNC);
}

bool test(Window &window)
{
    opal_progress();
    const auto is_pending = [](ompi_request_t *request) { return !REQUEST_COMPLETE(request); };
    if (window.exposure && std::ranges::any_of(*window.exposure, is_pending))
        return false;
    wait(window);
    return true;
}

} // namespace weft::ompi::osc
