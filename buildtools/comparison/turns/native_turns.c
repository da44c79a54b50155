// SPDX-License-Identifier: BSD-3-Clause
// native_turns CORE CORE ROUNDS CONTENDER,... TEST:SIZE...
// Weft, UCX and libfabric's providers take turns, as turns.h says.
#include "../two_cores.h"
#include "turns.h"

#include <sys/wait.h>

/// One that has failed has said why, and this side would spin for ever.
static void end_if_follower_failed(int number)
{
    int status = 0;
    if (wait(&status) > 0 && status != 0)
        _exit(128 + number);
}

int main(int argc, char **argv)
{
    static const struct contender *const known[] = {
        &with_weft, &with_weft_pool, &with_ucx, &with_shm_provider, &with_weft_provider, NULL};
    if (argc < 3)
        errx(EXIT_FAILURE, "give CORE CORE ROUNDS CONTENDER,... TEST:SIZE...");
    struct pair pair = {.board = map_pages(sizeof *pair.board, MAP_SHARED), .known = known};
    signal(SIGCHLD, end_if_follower_failed);
    pair.leads = fork_onto_cores(3, argv);
    take_turns(pair, argc - 3, argv + 3);
    if (pair.leads)
        wait(NULL);
}
