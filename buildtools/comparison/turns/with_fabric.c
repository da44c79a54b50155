// SPDX-License-Identifier: BSD-3-Clause
// Two providers of libfabric, through the same calls.
#include "../fabric_side.h"
#include "contender.h"

static void open_side(struct side *side, const char *provider, void *own_address)
{
    open_endpoint(side, provider, NULL);
    MUST(fi_getname(&side->endpoint->fid, own_address, &(size_t){LONGEST_ADDRESS}));
}

/// Defines with_PROVIDER_provider. Closing keeps the shm provider from leaving its files behind.
#define DEFINE_PROVIDER(provider)                                                                  \
    static struct side provider;                                                                   \
    static void provider##_open(void *own) { open_side(&(provider), #provider, own); }             \
    static void provider##_connect(const void *address, bool leads)                                \
    {                                                                                              \
        (void)leads;                                                                               \
        MUST(fi_av_insert((provider).peers, address, 1, &(provider).peer, 0, NULL));               \
    }                                                                                              \
    static void provider##_close(void) { fi_close(&(provider).endpoint->fid); }                    \
    static void provider##_send(void *buffer, size_t length, int tag)                              \
    {                                                                                              \
        transmit(&(provider), buffer, length, (uint64_t)tag);                                      \
    }                                                                                              \
    static void provider##_receive(void *buffer, size_t length, int tag)                           \
    {                                                                                              \
        receive(&(provider), buffer, length, (uint64_t)tag);                                       \
    }                                                                                              \
    static void provider##_finish(void) { settle_to(&(provider), 0); }                             \
    static void provider##_forget(void) { (provider).pending = 0; }                                \
    static void provider##_poll(void) { poll_once(&(provider)); }                                  \
    const struct contender with_##provider##_provider = {                                          \
        .name = #provider "-provider",                                                             \
        .open = provider##_open,                                                                   \
        .connect = provider##_connect,                                                             \
        .close = provider##_close,                                                                 \
        .post_send = provider##_send,                                                              \
        .post_receive = provider##_receive,                                                        \
        .finish = provider##_finish,                                                               \
        .forget = provider##_forget,                                                               \
        .poll = provider##_poll,                                                                   \
    }

DEFINE_PROVIDER(shm);
DEFINE_PROVIDER(weft);
