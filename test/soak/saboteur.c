/* SPDX-License-Identifier: BSD-3-Clause */
/* Preloaded, it gives the library the fault that WEFT_SABOTAGE names, for the soak to find. */
#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier) */
#include <weft/weft.h>

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static int is(const char *fault)
{
    const char *chosen = getenv("WEFT_SABOTAGE");
    return chosen && strcmp(chosen, fault) == 0;
}

static void leak(void)
{
    static void *volatile kept;
    static unsigned calls;
    if (++calls % 8 != 0)
        return;
    if (is("heap"))
        kept = malloc(64 << 10);
    if (is("memory"))
        kept = mmap(NULL, 1 << 20, PROT_READ | PROT_WRITE,
                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    if (is("descriptor") && dup(STDIN_FILENO) < 0)
        abort();
    (void)kept;
}

/* Returns how many copies of it the caller gets. */
static size_t spoil(weft_completion *done)
{
    const uint32_t flags = done->status == WEFT_OK ? done->flags : 0;
    if (is("byte") && (flags & WEFT_RECV) && done->length > 0)
        ((unsigned char *)done->buffer)[done->length / 2] ^= 1;
    if (is("error") && (flags & WEFT_SEND) && done->length > 10000)
        done->status = WEFT_ERR_PEER_GONE;
    while (is("hang") && (flags & WEFT_READ))
        pause();
    if ((is("lose") && (flags & WEFT_READ)) || (is("lose-data") && (flags & WEFT_REMOTE)))
        return 0;
    return is("double") && (flags & WEFT_SEND) ? 2 : 1;
}

size_t weft_wait(weft_cq *cq, weft_completion *completions, size_t capacity, int timeout_ms)
{
    size_t (*real)(weft_cq *, weft_completion *, size_t, int) = NULL;
    *(void **)&real = dlsym(RTLD_NEXT, "weft_wait");
    if (capacity < 2 || real(cq, completions, 1, timeout_ms) == 0)
        return 0;
    leak();
    const size_t copies = spoil(completions);
    completions[1] = completions[0];
    return copies;
}

weft_status weft_atomic(weft_endpoint *endpoint, const weft_atomic_op *op)
{
    weft_status (*real)(weft_endpoint *, const weft_atomic_op *) = NULL;
    *(void **)&real = dlsym(RTLD_NEXT, "weft_atomic");
    const uint64_t two = 2;
    weft_atomic_op doubled = *op;
    doubled.operand = &two;
    return real(endpoint, is("atomic") ? &doubled : op);
}
