// SPDX-License-Identifier: BSD-3-Clause
// Fences, and post, start, complete and wait.
#include "ompi/osc/epochs.hpp"

namespace weft::ompi::osc {

void fence(Window &window, int promises)
{
    require(window.is_between_epochs() && !window.exposure, MPI_ERR_RMA_SYNC);
    window.epoch = Epoch::fence;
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
    Notices &notices = window.exposure.emplace(window.comm());
    notices.expect(Notice::completed, ranks);
    if ((promises & MPI_MODE_NOCHECK) == 0)
        notices.send(Notice::posted, ranks);
}

void start(Window &window, ompi_group_t *targets, int promises)
{
    require(window.is_between_epochs(), MPI_ERR_RMA_SYNC);
    window.started = window.ranks_of(targets);
    if ((promises & MPI_MODE_NOCHECK) == 0) {
        Notices notices(window.comm());
        notices.expect(Notice::posted, window.started);
        check(notices.wait());
    }
    window.epoch = Epoch::start;
    for (const int rank : window.started)
        window.target(rank).grant = Grant::without_lock;
}

void complete(Window &window)
{
    require(window.epoch == Epoch::start, MPI_ERR_RMA_SYNC);
    int error = MPI_SUCCESS;
    for (const int rank : window.started)
        error = first_error(error, end_access(window, rank));
    window.epoch = Epoch::none;
    Notices notices(window.comm());
    notices.send(Notice::completed, window.started);
    check(first_error(error, notices.wait()));
}

void wait(Window &window)
{
    const int error = window.exposure ? window.exposure->wait() : MPI_ERR_RMA_SYNC;
    window.exposure.reset();
    check(error);
}

bool test(Window &window)
{
    opal_progress();
    if (window.exposure && !window.exposure->have_ended())
        return false;
    wait(window);
    return true;
}

} // namespace weft::ompi::osc
