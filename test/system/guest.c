// SPDX-License-Identifier: BSD-3-Clause
// guest [EAL OPTION...] -- CHECK: a program that has uses of its own for its process. It exits with
// 0 if the check holds, with 1 and Weft's line if Weft refuses, and with 2 otherwise.
#define _GNU_SOURCE // NOLINT(bugprone-reserved-identifier)

#include <weft/weft.h>

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum { LARGE = 4 << 20, POOLED = 1 << 18 };

static int argument_count;
static char **arguments;
static weft_runtime *runtime;

#define CHECK(condition) check(condition, #condition)

static void check(bool holds, const char *condition)
{
    if (holds)
        return;
    fprintf(stderr, "not %s\n", condition);
    _exit(2);
}

static void must(weft_status status)
{
    if (status >= 0)
        return;
    fprintf(stderr, "%s\n", weft_last_error());
    _exit(1);
}

static void start(void) { must(weft_runtime_start(&argument_count, &arguments, &runtime)); }

static weft_endpoint *open_endpoint(void)
{
    const weft_endpoint_options options = {.size = sizeof options, .flags = WEFT_BACKGROUND};
    weft_endpoint *endpoint = NULL;
    must(weft_endpoint_open(runtime, &options, &endpoint));
    return endpoint;
}

static void complete(weft_endpoint *endpoint)
{
    weft_completion done;
    CHECK(weft_wait(weft_endpoint_cq(endpoint), &done, 1, 30000) == 1);
    if (done.status != WEFT_OK)
        weft_explain(runtime, &done);
    must(done.status);
}

static void send_to(weft_endpoint *from, const weft_address *to, const void *bytes, size_t length)
{
    weft_send_op op = {.buffer = bytes, .length = length};
    must(weft_peer_add(runtime, to, &op.peer));
    must(weft_send(from, &op));
}

static void receive(weft_endpoint *at, void *room, size_t length)
{
    const weft_recv_op op = {.buffer = room, .length = length};
    must(weft_recv(at, &op));
}

static bool is_all(const char *bytes, size_t length, char value)
{
    for (size_t at = 0; at < length; ++at)
        if (bytes[at] != value)
            return false;
    return true;
}

/// Sends a buffer of the pool from one endpoint to another, and returns it.
static char *exchange(void)
{
    static char in[POOLED];
    void *out = NULL;
    must(weft_buffer_alloc(runtime, POOLED, &out));
    memset(out, 'p', POOLED);
    weft_endpoint *sender = open_endpoint();
    weft_endpoint *receiver = open_endpoint();
    weft_address address;
    weft_endpoint_address(receiver, &address);
    receive(receiver, in, sizeof in);
    send_to(sender, &address, out, POOLED);
    complete(sender);
    complete(receiver);
    CHECK(is_all(in, sizeof in, 'p'));
    return out;
}

static void runs(void)
{
    start();
    exchange();
}

/// The program gets nine tenths of its address space.
static void allowance(void)
{
    start();
    // The receiver is not to map all that lies before the message.
    void *earlier = NULL;
    must(weft_buffer_alloc(runtime, (size_t)4 << 30, &earlier));
    exchange();
    must(weft_buffer_free(runtime, earlier));
    struct rlimit limit;
    CHECK(getrlimit(RLIMIT_AS, &limit) == 0);
    CHECK(mmap(NULL, limit.rlim_cur / 10 * 9, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) !=
          MAP_FAILED);
}

static atomic_bool has_started;

static void *write_in_vain(void *unused)
{
    while (!has_started)
        CHECK(write(STDOUT_FILENO, "", 1) < 0 && errno == EBADF);
    return unused;
}

static void closed_streams(void)
{
    close(STDIN_FILENO);
    close(STDOUT_FILENO);
    start();
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, write_in_vain, NULL) == 0);
    const char *pooled = exchange();
    printf("This goes nowhere.\n");
    fflush(stdout);
    CHECK(is_all(pooled, POOLED, 'p'));
    char byte = 0;
    CHECK(read(STDIN_FILENO, &byte, 1) < 0 && errno == EBADF);
    has_started = true;
    CHECK(pthread_join(thread, NULL) == 0);
}

static ino_t file_at(int fd)
{
    struct stat status;
    CHECK(fstat(fd, &status) == 0);
    return status.st_ino;
}

/// Its output stays where it is, and so do the files that it opens meanwhile.
static void *use_the_process(void *opened)
{
    const ino_t output = file_at(STDOUT_FILENO);
    const ino_t errors = file_at(STDERR_FILENO);
    int *fd = opened;
    for (int count = 0; !has_started; ++count, usleep(1000)) {
        CHECK(file_at(STDOUT_FILENO) == output && file_at(STDERR_FILENO) == errors);
        if (count == 50)
            CHECK((fd[0] = open("/proc/self/exe", O_RDONLY)) >= 0 && pipe(fd + 1) == 0 &&
                  socketpair(AF_UNIX, SOCK_STREAM, 0, fd + 3) == 0);
    }
    return NULL;
}

static void other_thread(void)
{
    pthread_t thread;
    int opened[5] = {0};
    CHECK(pthread_create(&thread, NULL, use_the_process, opened) == 0);
    start();
    has_started = true;
    CHECK(pthread_join(thread, NULL) == 0);
    for (size_t at = 0; at < sizeof opened / sizeof *opened; ++at)
        CHECK(fcntl(opened[at], F_GETFD) == 0);
}

static size_t open_descriptors(void)
{
    size_t count = 0;
    DIR *entries = opendir("/proc/self/fd");
    while (entries && readdir(entries))
        ++count;
    CHECK(entries && closedir(entries) == 0);
    return count;
}

/// A forked child has the descriptors that the program had, and `ls` lists what an exec leaves.
static void children(void)
{
    const size_t before = open_descriptors();
    runs();
    const pid_t child = fork();
    if (child == 0)
        _exit(open_descriptors() == before ? 0 : 1);
    int status = -1;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
    execlp("ls", "ls", "/proc/self/fd", (char *)NULL);
    CHECK(false);
}

/// Receives large messages from another process into fresh memory, and reads them.
static void fresh_buffers(void)
{
    int ends[2];
    weft_address address;
    CHECK(pipe(ends) == 0);
    const pid_t child = fork();
    start();
    weft_endpoint *endpoint = open_endpoint();
    weft_endpoint_address(endpoint, &address);
    CHECK((child == 0 ? read(ends[0], &address, sizeof address)
                      : write(ends[1], &address, sizeof address)) > 0);
    for (int round = 'a'; round < 'e'; ++round) {
        char *bytes = malloc(LARGE);
        CHECK(bytes);
        if (child == 0)
            send_to(endpoint, &address, memset(bytes, round, LARGE), LARGE);
        else
            receive(endpoint, bytes, LARGE);
        complete(endpoint);
        CHECK(is_all(bytes, LARGE, (char)round));
        free(bytes);
    }
    must(weft_endpoint_close(endpoint));
    int status = 0;
    CHECK(child == 0 || (waitpid(child, &status, 0) == child && status == 0));
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } checks[] = {
        {"runs", runs},
        {"allowance", allowance},
        {"closed-streams", closed_streams},
        {"other-thread", other_thread},
        {"children", children},
        {"fresh-buffers", fresh_buffers},
    };
    argument_count = argc;
    arguments = argv;
    for (size_t at = 0; at < sizeof checks / sizeof *checks; ++at) {
        if (strcmp(argv[argc - 1], checks[at].name) == 0) {
            checks[at].run();
            return 0;
        }
    }
    return 2;
}
