// SPDX-License-Identifier: BSD-3-Clause
#include "ompi/osc/notices.hpp"

#include <ompi/mca/pml/pml.h>
#include <ompi/request/request.h>

#include <algorithm>

namespace weft::ompi::osc {

Notices::~Notices()
{
    for (ompi_request_t *&request : requests_)
        ompi_request_free(&request);
}

void Notices::start_each(std::span<const int> ranks, auto start)
{
    requests_.reserve(requests_.size() + ranks.size());
    for (const int rank : ranks) {
        ompi_request_t *request = nullptr;
        if (const int error = start(rank, &request); error == MPI_SUCCESS)
            requests_.push_back(request);
        else
            refusal_ = error;
    }
}

void Notices::send(Notice notice, std::span<const int> ranks)
{
    start_each(ranks, [&](int rank, ompi_request_t **request) {
        return MCA_PML_CALL(isend(nullptr, 0, MPI_BYTE, rank, static_cast<int>(notice),
                                  MCA_PML_BASE_SEND_STANDARD, comm_, request));
    });
}

void Notices::expect(Notice notice, std::span<const int> ranks)
{
    start_each(ranks, [&](int rank, ompi_request_t **request) {
        return MCA_PML_CALL(
            irecv(nullptr, 0, MPI_BYTE, rank, static_cast<int>(notice), comm_, request));
    });
}

bool Notices::have_ended() const
{
    return std::ranges::all_of(requests_, [](auto *request) { return REQUEST_COMPLETE(request); });
}

int Notices::wait() const
{
    int error = refusal_;
    for (ompi_request_t *request : requests_) {
        ompi_request_wait_completion(request);
        error = first_error(error, request->req_status.MPI_ERROR);
    }
    return error;
}

} // namespace weft::ompi::osc
