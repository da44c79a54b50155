// SPDX-License-Identifier: BSD-3-Clause
// The empty messages by which MPI_Win_post and MPI_Win_complete tell other ranks of their call.
#pragma once

#include "ompi/osc/error.hpp"

#include <vector>

namespace weft::ompi::osc {

enum class Notice { posted, completed };

/// Messages in flight on a window's own communicator. wait() reports every error.
class Notices {
public:
    explicit Notices(ompi_communicator_t *comm) : comm_(comm) {}
    Notices(const Notices &) = delete;
    Notices &operator=(const Notices &) = delete;
    ~Notices();

    void send(Notice notice, std::span<const int> ranks);
    void expect(Notice notice, std::span<const int> ranks);

    bool have_ended() const;
    [[nodiscard]] int wait() const;

private:
    void start_each(std::span<const int> ranks, auto start);

    ompi_communicator_t *comm_;
    std::vector<ompi_request_t *> requests_;
    int refusal_ = MPI_SUCCESS;
};

} // namespace weft::ompi::osc
