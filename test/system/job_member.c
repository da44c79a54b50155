/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Joins a job, and checks its peers and its group. Each argument is NAME=VALUE: a member of
 * weft_job_options, or one of these:
 *
 *   joins     how many times it joins
 *   patience  it stops the join after so many questions
 *   retries   how many failed joins it repeats
 *   freeze    the file of its log; it no longer polls once that says that it has all addresses
 *   pause     after each join, it prints "joined" and reads a line, without polling
 *   mark      a number that must be the same on all ranks
 *
 * It prints "RANK SIZE DRIVER" for each join, with the driver that leads to the next rank.
 */
#include <weft/job.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static weft_runtime *runtime;
static char **arguments;

static void require(int holds, const char *otherwise)
{
    if (!holds) {
        fprintf(stderr, "%s\n", otherwise);
        exit(1);
    }
}

static void must(weft_status status)
{
    if (status < 0) {
        fprintf(stderr, "%s: %s\n", weft_status_text(status), weft_last_error());
        exit(1);
    }
}

static const char *text_of(const char *name)
{
    const size_t length = strlen(name);
    for (char **each = arguments; *each; ++each)
        if (strncmp(*each, name, length) == 0 && (*each)[length] == '=')
            return *each + length + 1;
    return NULL;
}

static uint64_t number_of(const char *name)
{
    const char *text = text_of(name);
    return text ? strtoull(text, NULL, 0) : 0;
}

static int is_out_of_patience(void *left) { return --*(uint64_t *)left == 0; }

static int freeze_before_the_barrier(void *unused)
{
    (void)unused;
    char log[4096] = "";
    FILE *file = fopen(text_of("freeze"), "r");
    require(file && fread(log, 1, sizeof log - 1, file) < sizeof log - 1, "cannot read the log");
    fclose(file);
    if (strstr(log, "has all addresses"))
        pause();
    return 0;
}

static weft_job join(const weft_job_options *options)
{
    weft_job job = {.size = sizeof job};
    weft_status joined = weft_job_join(runtime, options, &job);
    for (uint64_t left = number_of("retries"); joined < 0 && left > 0; --left) {
        fprintf(stderr, "%s\n", weft_last_error());
        joined = weft_job_join(runtime, options, &job);
    }
    if (joined < 0) // It must have left nothing open.
        require(weft_runtime_close(runtime) == WEFT_OK, "the runtime is busy");
    must(joined);
    if (text_of("pause"))
        require(puts("joined") >= 0 && fflush(stdout) == 0 && getchar() == '\n', "no line came");
    return job;
}

static weft_completion next(const weft_job *job)
{
    weft_completion done;
    weft_wait(weft_endpoint_cq(job->endpoint), &done, 1, -1);
    require(done.status == WEFT_OK, weft_explain(runtime, &done));
    return done;
}

static void check(const weft_job *job, uint64_t mark)
{
    const size_t size = job->member_count;
    const size_t before = (job->rank + size - 1) % size;
    const weft_peer after = job->members[(job->rank + 1) % size];
    const uint64_t own = mark * size + job->rank;
    uint64_t heard = 0;
    must(weft_recv(job->endpoint, &(weft_recv_op){.buffer = &heard, .length = sizeof heard}));
    must(weft_send(job->endpoint,
                   &(weft_send_op){.buffer = &own, .length = sizeof own, .peer = after}));
    for (int left = 2; left > 0; --left) {
        const weft_completion done = next(job);
        require(done.peer == (done.flags & WEFT_RECV ? job->members[before] : after), "wrong peer");
    }
    require(heard == mark * size + before, "the message is not the previous rank's");
    weft_path path = {.size = sizeof path};
    must(weft_endpoint_path(job->endpoint, after, &path));

    uint64_t *all = calloc(size, sizeof *all);
    require(all != NULL, "out of memory");
    must(weft_collective(job->group, &(weft_collective_op){.input = &own,
                                                           .result = all,
                                                           .count = 1,
                                                           .kind = WEFT_ALLGATHER,
                                                           .type = WEFT_UINT64}));
    next(job);
    for (size_t rank = 0; rank < size; ++rank)
        require(all[rank] == mark * size + rank, "the group is not this job's");
    free(all);
    printf("%zu %zu %s\n", job->rank, size, path.driver);
}

int main(int argc, char **argv)
{
    must(weft_runtime_start(&argc, &argv, &runtime));
    arguments = argv;
    uint64_t patience = number_of("patience");
    weft_job_stop *stop = text_of("freeze") ? freeze_before_the_barrier : NULL;
    const weft_job_options options = {
        .size = sizeof options,
        .master = text_of("master"),
        .rank = number_of("rank"),
        .member_count = number_of("member_count"),
        .name = text_of("name"),
        .listen = text_of("listen"),
        .flags = number_of("flags"),
        .context = &patience,
        .stop = patience != 0 ? is_out_of_patience : stop,
        .timeout_ms = number_of("timeout_ms"),
    };
    for (uint64_t round = 0; round == 0 || round < number_of("joins"); ++round) {
        const weft_job job = join(&options);
        check(&job, number_of("mark") + round);
        must(weft_group_close(job.group));
        must(weft_endpoint_close(job.endpoint));
    }
    must(weft_runtime_close(runtime));
    return 0;
}
