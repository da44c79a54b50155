// SPDX-License-Identifier: BSD-3-Clause
#include "../fabric_side.h"
#include "contender.h"

static struct side side;

static void open_shm(void *own_address)
{
    open_endpoint(&side, "shm", NULL);
    MUST(fi_getname(&side.endpoint->fid, own_address, &(size_t){LONGEST_ADDRESS}));
}

static void connect_to(const void *peer_address)
{
    MUST(fi_av_insert(side.peers, peer_address, 1, &side.peer, 0, NULL));
}

static void read_queue(void)
{
    struct fi_cq_tagged_entry done[COMPLETIONS_A_POLL];
    const ssize_t count = fi_cq_read(side.completions, done, COMPLETIONS_A_POLL);
    if (count != -FI_EAGAIN)
        MUST(count);
    for (ssize_t at = 0; at < count; ++at)
        *(bool *)done[at].op_context = false;
}

static void post_send(const void *buffer, size_t length, uint64_t tag, bool *busy)
{
    const bool inject = length <= side.inject_size;
    *busy = !inject;
    for (;; read_queue()) {
        const ssize_t status =
            inject ? fi_tinject(side.endpoint, buffer, length, side.peer, tag)
                   : fi_tsend(side.endpoint, buffer, length, NULL, side.peer, tag, busy);
        if (status != -FI_EAGAIN) {
            MUST(status);
            return;
        }
    }
}

static void post_receive(void *buffer, size_t length, uint64_t tag, bool *busy)
{
    *busy = true;
    MUST(fi_trecv(side.endpoint, buffer, length, NULL, FI_ADDR_UNSPEC, tag, 0, busy));
}

static void close_shm(void) { fi_close(&side.endpoint->fid); }

const struct contender with_fabric = {open_shm,     connect_to, post_send,
                                      post_receive, read_queue, close_shm};
