// SPDX-License-Identifier: BSD-3-Clause
// mpi-windows CHECK...
// Checks of MPI windows, which `checks` names. Rank 0 prints "passed"; a wrong result aborts the
// job.
#include "mpi_check.h"

#include <complex.h>
#include <signal.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/resource.h>

#define FAILS(error, call) check((call) == (error), #call " giving " #error, __LINE__)

enum { MOST_RANKS = 8, BYTES = LONGEST * sizeof(int), ROUNDS = 30 };

static int flavor;
static int adders = 1; ///< How many threads `atomicity` uses.

// The window in use: BYTES on each rank, in units of a byte.
static MPI_Win window;
static int *memory;
static MPI_Aint starts[MOST_RANKS];

static void set_subject(const char *detail)
{
    snprintf(subject, sizeof subject, "(flavor %d) %s", flavor, detail);
}

static void barrier(void) { MPI_Barrier(MPI_COMM_WORLD); }

static void open_window(void)
{
    static _Alignas(64) int own[LONGEST];
    MPI_Aint start = 0;
    memory = own;
    set_subject("");
    if (flavor == MPI_WIN_FLAVOR_CREATE) {
        MPI_Win_create(memory, BYTES, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    } else if (flavor == MPI_WIN_FLAVOR_ALLOCATE) {
        MPI_Win_allocate(BYTES, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &memory, &window);
    } else {
        MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &window);
        MPI_Win_attach(window, memory, BYTES);
        MPI_Get_address(memory, &start);
    }
    memset(memory, 0, BYTES);
    MPI_Allgather(&start, 1, MPI_AINT, starts, 1, MPI_AINT, MPI_COMM_WORLD);
}

static int put(const int *values, int count, int target, int at)
{
    const MPI_Aint place = starts[target] + at * (MPI_Aint)sizeof(int);
    return MPI_Put(values, count, MPI_INT, target, place, count, MPI_INT, window);
}

static int get(int *values, int count, int target)
{
    return MPI_Get(values, count, MPI_INT, target, starts[target], count, MPI_INT, window);
}

static void fences(void)
{
    for (int count = 0; count < LONGEST; count = count * 12 + 1) {
        const int target = (rank + count) % ranks;
        MPI_Win_fence(MPI_MODE_NOPRECEDE, window);
        put(fill(count, target), count, target, 0);
        MPI_Win_fence(0, window);
        CHECK(holds(memory, count, rank) && memory[count] == 0);
        in[count] = -1;
        get(in, count, previous);
        MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
        CHECK(holds(in, count, previous) && in[count] == -1);
    }
}

static MPI_Group group_of(int member)
{
    MPI_Group all, group;
    MPI_Win_get_group(window, &all);
    MPI_Group_incl(all, 1, &member, &group);
    MPI_Group_free(&all);
    return group;
}

/// Only post and wait keep a round's bytes from those of the next.
static void post_and_start(void)
{
    enum { COUNT = 5000 };
    MPI_Group origin = group_of(previous), target = group_of(next);
    for (int round = 0; round < ROUNDS; ++round) {
        const int promise = round % 3 == 0 ? MPI_MODE_NOCHECK : 0;
        memset(memory, 0, sizeof(int[COUNT]));
        MPI_Win_post(origin, promise, window);
        int done = false;
        if (promise) {
            MPI_Win_test(window, &done);
            CHECK(!done);
            barrier();
        }
        MPI_Win_start(target, promise, window);
        put(fill(COUNT, round + rank), COUNT, next, 0);
        MPI_Win_complete(window);
        if (round % 2 == 0)
            MPI_Win_wait(window);
        while (round % 2 != 0 && !done)
            MPI_Win_test(window, &done);
        CHECK(holds(memory, COUNT, round + previous));
    }
    MPI_Group_free(&origin);
    MPI_Group_free(&target);
}

/// Writers raise two counters one after the other, and readers must never see them differ.
static void locks(void)
{
    int seen[2];
    for (int round = 0; round < ROUNDS; ++round) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window);
        for (int at = 0; at < 2; ++at) {
            get(seen, 2, 0);
            MPI_Win_flush_local(0, window);
            ++seen[at];
            put(&seen[at], 1, 0, at);
            MPI_Win_flush(0, window);
        }
        MPI_Win_unlock(0, window);

        round % 2 == 0 ? MPI_Win_lock_all(0, window) : MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, window);
        get(seen, 2, 0);
        round % 2 == 0 ? MPI_Win_unlock_all(window) : MPI_Win_unlock(0, window);
        CHECK(seen[0] == seen[1] && seen[0] > round);
    }
    barrier();
    MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, window);
    barrier(); // All hold it at once.
    CHECK(rank != 0 || (memory[0] == ranks * ROUNDS && memory[1] == ranks * ROUNDS));
    MPI_Win_unlock(0, window);
    barrier();

    // A rank that spins on its own memory keeps out neither writes nor lockers.
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, next, 0, window);
    put(&ranks, 1, next, 2);
    MPI_Win_unlock(next, window);
    for (seen[0] = 0; seen[0] != ranks; MPI_Win_unlock(rank, window)) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, rank, 0, window);
        MPI_Win_sync(window);
        seen[0] = memory[2];
    }
}

static MPI_Datatype strided(int count, int block, int stride)
{
    MPI_Datatype type;
    MPI_Type_vector(count / block, block, stride, MPI_INT, &type);
    MPI_Type_commit(&type);
    return type;
}

/// Every second int here, and three of every four there.
static void datatypes(void)
{
    enum { COUNT = 900 };
    int *const old = in + (ptrdiff_t)2 * COUNT;
    const MPI_Aint start = starts[next];
    MPI_Datatype here = strided(COUNT, 1, 2), there = strided(COUNT, 3, 4);
    fill(2 * COUNT, rank);
    memset(in, 0, sizeof(int[4 * COUNT]));
    MPI_Win_fence(0, window);
    MPI_Put(out, 1, here, next, start, 1, there, window);
    MPI_Win_fence(0, window);
    MPI_Accumulate(out, 1, here, next, start, 1, there, MPI_SUM, window);
    MPI_Get_accumulate(out, COUNT, MPI_INT, old, 1, here, next, start, 1, there, MPI_SUM, window);
    MPI_Win_fence(0, window);
    MPI_Get(in, 1, here, next, start, 1, there, window);
    MPI_Type_free(&here);
    MPI_Type_free(&there);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
    for (int at = 0, even = 0; at < COUNT; ++at, even += 2) {
        CHECK(old[even] == 2 * out[even] && old[even + 1] == 0);
        CHECK(in[even] == 2 * out[even] + out[at] && in[even + 1] == 0);
        CHECK(memory[at / 3 * 4 + at % 3] == 2 * value(even, previous) + value(at, previous));
        CHECK(memory[at / 3 * 4 + 3] == 0);
    }
}

static void requests(void)
{
    enum { COUNT = 20000 };
    const MPI_Aint start = starts[next];
    MPI_Datatype spread = strided(COUNT, 1, 2);
    MPI_Request pending[3];
    MPI_Win_lock_all(MPI_MODE_NOCHECK, window);
    MPI_Rput(fill(COUNT, 1), COUNT, MPI_INT, next, start, COUNT, MPI_INT, window, pending);
    MPI_Rput(NULL, 0, MPI_INT, next, start, 0, MPI_INT, window, pending + 1);
    MPI_Waitall(2, pending, MPI_STATUSES_IGNORE);
    fill(COUNT, 2);
    MPI_Win_flush_all(window);

    MPI_Rget_accumulate(out, COUNT, MPI_INT, in, COUNT, MPI_INT, next, start, COUNT, MPI_INT,
                        MPI_REPLACE, window, pending);
    MPI_Raccumulate(out, COUNT, MPI_INT, next, start, COUNT, MPI_INT, MPI_SUM, window, pending + 1);
    MPI_Waitall(2, pending, MPI_STATUSES_IGNORE);
    CHECK(holds(in, COUNT, 1));
    MPI_Win_flush_local_all(window);
    MPI_Win_flush(next, window);

    MPI_Rget(in, 1, spread, next, start, COUNT, MPI_INT, window, pending);
    for (int done = false; !done;)
        MPI_Test(pending, &done, MPI_STATUS_IGNORE);
    for (ptrdiff_t at = 0; at < COUNT; ++at)
        CHECK(in[2 * at] == 2 * out[at]);
    MPI_Win_unlock_all(window);
    MPI_Type_free(&spread);
}

/// A predefined datatype. `same` ignores padding.
typedef struct {
    const char *name;
    MPI_Datatype type;
    void (*set)(void *array, int at, int number);
    bool (*same)(const void *left, const void *right, int at);
} Element;

// NOLINTBEGIN(bugprone-macro-parentheses): T is a type.
#define ELEMENT(handle, T, from_number, are_equal)                                                 \
    static void set_##handle(void *array, int at, int n) { ((T *)array)[at] = from_number; }       \
    static bool same_##handle(const void *left, const void *right, int at)                         \
    {                                                                                              \
        const T a = ((const T *)left)[at], b = ((const T *)right)[at];                             \
        return are_equal;                                                                          \
    }
#define NUMBER(name, T) ELEMENT(name, T, (T)n, a == b)
#define COMPLEX(name, T) ELEMENT(name, T, (T)((float)n + 2 * I), a == b)
#define PAIR(name, T)                                                                              \
    typedef struct {                                                                               \
        T value;                                                                                   \
        int index;                                                                                 \
    } Pair_##name;                                                                                 \
    ELEMENT(name, Pair_##name, ((Pair_##name){(T)(n >> 1), n}),                                    \
            a.value == b.value && a.index == b.index)
// NOLINTEND(bugprone-macro-parentheses)

// clang-format off
#define ELEMENTS(NUMBER, COMPLEX, PAIR)                                                            \
    NUMBER(SIGNED_CHAR, signed char) NUMBER(BYTE, uint8_t) NUMBER(SHORT, short)                    \
    NUMBER(UINT16_T, uint16_t) NUMBER(INT, int) NUMBER(UNSIGNED, unsigned) NUMBER(LONG, long)      \
    NUMBER(INT64_T, int64_t) NUMBER(UINT64_T, uint64_t) NUMBER(AINT, MPI_Aint)                     \
    NUMBER(C_BOOL, bool) NUMBER(WCHAR, wchar_t) NUMBER(INTEGER, int) NUMBER(REAL, float)           \
    NUMBER(FLOAT, float) NUMBER(DOUBLE, double) NUMBER(LONG_DOUBLE, long double)                   \
    COMPLEX(C_FLOAT_COMPLEX, float complex) COMPLEX(C_DOUBLE_COMPLEX, double complex)              \
    COMPLEX(C_LONG_DOUBLE_COMPLEX, long double complex)                                            \
    PAIR(2INT, int) PAIR(SHORT_INT, short) PAIR(LONG_INT, long) PAIR(FLOAT_INT, float)             \
    PAIR(DOUBLE_INT, double) PAIR(LONG_DOUBLE_INT, long double)
// clang-format on
ELEMENTS(NUMBER, COMPLEX, PAIR)
#define DESCRIBE(name, T) {#name, MPI_##name, set_##name, same_##name},

/// MPI_Reduce_local says what the result must be, and whether the type has the operator.
static void apply_operator(const Element *element, MPI_Op op, MPI_Aint place)
{
    enum { COUNT = 5 };
    static const int firsts[COUNT] = {0, 3, -2, 5, 4}, operands[COUNT] = {2, -1, -2, 0, 5};
    long double complex first[COUNT], operand[COUNT], wanted[COUNT], old[COUNT], last[COUNT];
    MPI_Datatype type = element->type;
    for (int at = 0; at < COUNT; ++at) {
        element->set(first, at, firsts[at]);
        element->set(operand, at, operands[at]);
        element->set(wanted, at, op == MPI_REPLACE ? operands[at] : firsts[at]);
    }
    if (op != MPI_REPLACE && op != MPI_NO_OP &&
        MPI_Reduce_local(operand, wanted, COUNT, type, op) != MPI_SUCCESS)
        return;
    MPI_Accumulate(first, COUNT, type, next, place, COUNT, type, MPI_REPLACE, window);
    MPI_Get_accumulate(operand, COUNT, type, old, COUNT, type, next, place, COUNT, type, op,
                       window);
    MPI_Get_accumulate(NULL, 0, MPI_DATATYPE_NULL, last, COUNT, type, next, place, COUNT, type,
                       MPI_NO_OP, window);
    MPI_Win_flush(next, window);
    for (int at = 0; at < COUNT; ++at)
        CHECK(element->same(old, first, at) && element->same(last, wanted, at));
}

static void operators(void)
{
    const Element elements[] = {ELEMENTS(DESCRIBE, DESCRIBE, DESCRIBE)};
    const MPI_Op ops[] = {MPI_MAX,    MPI_MIN,    MPI_SUM,     MPI_PROD, MPI_LAND,
                          MPI_LOR,    MPI_LXOR,   MPI_BAND,    MPI_BOR,  MPI_BXOR,
                          MPI_MINLOC, MPI_MAXLOC, MPI_REPLACE, MPI_NO_OP};
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    MPI_Win_lock(MPI_LOCK_SHARED, next, 0, window);
    for (int at = 0; at < LENGTH(elements); ++at) {
        set_subject(elements[at].name);
        for (int op = 0; op < LENGTH(ops); ++op)
            for (int misalignment = 0; misalignment < 2; ++misalignment)
                apply_operator(&elements[at], ops[op], starts[next] + misalignment);
    }
    MPI_Win_unlock(next, window);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_ARE_FATAL);
}

enum { ALIGNED = 0, UNALIGNED = 9, WIDE = 32, LOCATED = 48 };

static long long_at(int offset)
{
    long found;
    memcpy(&found, (const char *)memory + offset, sizeof found);
    return found;
}

/// Each round adds 3 to each of two longs on rank 0, by three calls, and 1 to a long double.
static void *add_in_every_way(void *number)
{
    const long ones[2] = {1, 1};
    const long double wide_one = 1;
    MPI_Datatype both;
    MPI_Type_create_hvector(2, 1, UNALIGNED, MPI_LONG, &both);
    MPI_Type_commit(&both);
    for (int round = 0; round < ROUNDS / adders; ++round) {
        const int located[2] = {round, rank};
        MPI_Accumulate(ones, 2, MPI_LONG, 0, starts[0], 1, both, MPI_SUM, window);
        MPI_Accumulate(&wide_one, 1, MPI_LONG_DOUBLE, 0, starts[0] + WIDE, 1, MPI_LONG_DOUBLE,
                       MPI_SUM, window);
        MPI_Accumulate(located, 1, MPI_2INT, 0, starts[0] + LOCATED, 1, MPI_2INT, MPI_MAXLOC,
                       window);
        for (MPI_Aint place = starts[0]; place <= starts[0] + UNALIGNED; place += UNALIGNED) {
            long seen = 1, expected;
            MPI_Fetch_and_op(&seen, &seen, MPI_LONG, 0, place, MPI_SUM, window);
            MPI_Win_flush(0, window);
            CHECK(seen > 3L * round);
            do {
                expected = seen;
                const long raised = expected + 1;
                MPI_Compare_and_swap(&raised, &expected, &seen, MPI_LONG, 0, place, window);
                MPI_Win_flush(0, window);
            } while (seen != expected);
        }
    }
    MPI_Type_free(&both);
    return number;
}

static void atomicity(void)
{
    MPI_Win_lock_all(0, window);
    run_in_threads(adders, add_in_every_way);
    barrier();
    MPI_Win_sync(window);
    const long rounds = (long)ranks * ROUNDS;
    if (rank == 0) {
        CHECK(long_at(ALIGNED) == 3 * rounds && long_at(UNALIGNED) == 3 * rounds);
        CHECK(*(long double *)((char *)memory + WIDE) == rounds);
        CHECK(long_at(LOCATED) == ROUNDS / adders - 1); // The lowest rank wins a tie.
    }
    MPI_Win_unlock_all(window);
}

static void *count_under_lock(void *number)
{
    const int target = *(int *)number;
    for (int round = 0; round < ROUNDS; ++round) {
        int count;
        MPI_Request request;
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, target, 0, window);
        MPI_Rget(&count, 1, MPI_INT, target, starts[target], 1, MPI_INT, window, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        ++count;
        put(&count, 1, target, 0);
        MPI_Win_unlock(target, window);
    }
    return NULL;
}

/// One thread for each target.
static void threads(void)
{
    run_in_threads(ranks, count_under_lock);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
    CHECK(memory[0] == ranks * ROUNDS);
}

static void misuse(void)
{
    MPI_Request request;
    MPI_Datatype overhanging = strided(2, 1, LONGEST);
    MPI_Group target = group_of(next), origin = group_of(previous);
    const double real = 1;
    int flag;
    fill(2, 0);
    MPI_Win_set_errhandler(window, MPI_ERRORS_RETURN);
    FAILS(MPI_ERR_RMA_SYNC, put(out, 1, next, 0));
    FAILS(MPI_ERR_RMA_SYNC, MPI_Rget(in, 1, MPI_INT, next, 0, 1, MPI_INT, window, &request));
    FAILS(MPI_ERR_RMA_SYNC, MPI_Win_unlock(next, window));
    FAILS(MPI_ERR_RMA_SYNC, MPI_Win_unlock_all(window));
    FAILS(MPI_ERR_RMA_SYNC, MPI_Win_flush(next, window));
    FAILS(MPI_ERR_RMA_SYNC, MPI_Win_flush_all(window));
    FAILS(MPI_ERR_RMA_SYNC, MPI_Win_complete(window));
    FAILS(MPI_ERR_RMA_SYNC, MPI_Win_wait(window));
    FAILS(MPI_ERR_RMA_SYNC, MPI_Win_test(window, &flag));
    if (flavor != MPI_WIN_FLAVOR_DYNAMIC)
        FAILS(MPI_ERR_RMA_FLAVOR, MPI_Win_attach(window, in, 1));

    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, next, 0, window);
    FAILS(MPI_ERR_RMA_SYNC, MPI_Win_lock(MPI_LOCK_SHARED, next, 0, window));
    FAILS(MPI_ERR_RMA_SYNC, MPI_Win_lock_all(0, window));
    FAILS(MPI_ERR_RMA_SYNC, MPI_Win_unlock_all(window));
    FAILS(MPI_ERR_RMA_SYNC, MPI_Win_fence(0, window));
    FAILS(MPI_ERR_RMA_SYNC, MPI_Win_start(target, 0, window));
    FAILS(MPI_ERR_RMA_SYNC, put(out, 1, rank, 0));
    FAILS(MPI_ERR_RANK, MPI_Win_flush(ranks, window));
    FAILS(MPI_ERR_RMA_RANGE, put(out, 2, next, LONGEST - 1));
    FAILS(MPI_ERR_RMA_RANGE, MPI_Get(in, 1, MPI_INT, next, PTRDIFF_MAX, 1, MPI_INT, window));
    FAILS(MPI_ERR_RMA_RANGE,
          MPI_Accumulate(out, 2, MPI_INT, next, starts[next], 1, overhanging, MPI_SUM, window));
    FAILS(MPI_ERR_TRUNCATE, MPI_Put(out, 2, MPI_INT, next, starts[next], 1, MPI_INT, window));
    FAILS(MPI_ERR_TRUNCATE, MPI_Get(in, 1, MPI_INT, next, starts[next], 2, MPI_INT, window));
    FAILS(MPI_ERR_OP, MPI_Fetch_and_op(&real, in, MPI_DOUBLE, next, starts[next], MPI_BOR, window));
    FAILS(MPI_SUCCESS, MPI_Win_unlock(next, window));

    MPI_Win_post(origin, 0, window);
    FAILS(MPI_ERR_RMA_SYNC, MPI_Win_post(origin, 0, window));
    MPI_Win_start(target, 0, window);
    FAILS(MPI_ERR_RMA_SYNC, MPI_Win_lock(MPI_LOCK_SHARED, rank, 0, window));
    FAILS(MPI_ERR_RMA_SYNC, put(out, 1, rank, 0));
    FAILS(MPI_SUCCESS, put(out, 1, next, 1));
    MPI_Win_complete(window);
    MPI_Win_wait(window);
    CHECK(memory[0] == 0 && memory[1] == out[0] && memory[LONGEST - 1] == 0);
    MPI_Type_free(&overhanging);
    MPI_Group_free(&target);
    MPI_Group_free(&origin);

    // Freeing the window gives up this lock, which the other ranks wait for.
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window);
}

static void use_window_of_rank_1(void)
{
    const long double one = 1;
    long double old = -1;
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, window);
    MPI_Fetch_and_op(&one, &old, MPI_LONG_DOUBLE, 1, starts[1], MPI_SUM, window);
    MPI_Win_flush(1, window);
    put(fill(LONGEST, 7), LONGEST, 1, 0);
    MPI_Win_flush(1, window);
    get(in, LONGEST, 1);
    MPI_Win_unlock(1, window);
    CHECK(old == 0 && holds(in, LONGEST, 7));
}

/// Rank 1 makes no call until rank 0 has used its window, and has said so by making a file.
static void computing(void)
{
    char file[32];
    snprintf(file, sizeof file, "done-%d", flavor);
    if (rank == 0) {
        use_window_of_rank_1();
        make_file(file);
    } else if (rank == 1) {
        await_file(file);
        CHECK(unlink(file) == 0);
    }
}

static bool is_stopped(int pid)
{
    char path[32], state = 0;
    snprintf(path, sizeof path, "/proc/%d/stat", pid);
    FILE *file = fopen(path, "r");
    if (file) {
        CHECK(fscanf(file, "%*s %*s %c", &state) == 1);
        fclose(file);
    }
    return state == 'T';
}

/// No thread of rank 1 runs, so rank 0 has only its own loads and stores.
static void stopped(void)
{
    flavor = MPI_WIN_FLAVOR_ALLOCATE;
    open_window();
    int pid = getpid();
    MPI_Bcast(&pid, 1, MPI_INT, 1, MPI_COMM_WORLD);
    if (rank == 0) {
        CHECK(kill(pid, SIGSTOP) == 0);
        while (!is_stopped(pid))
            poll(NULL, 0, 1);
        use_window_of_rank_1();
        CHECK(kill(pid, SIGCONT) == 0);
    }
    MPI_Win_free(&window);
}

/// Rank 0 has no memory, and the others each have their own displacement unit.
static void units(void)
{
    const int unit = (rank + 1) * (int)sizeof(int);
    MPI_Win_allocate(rank == 0 ? 0 : (MPI_Aint)ranks * unit, unit, MPI_INFO_NULL, MPI_COMM_WORLD,
                     &memory, &window);
    MPI_Win_set_errhandler(window, MPI_ERRORS_RETURN);
    MPI_Win_fence(0, window);
    FAILS(MPI_SUCCESS, MPI_Put(&unit, 0, MPI_INT, 0, 0, 0, MPI_INT, window));
    for (int target = 0; target < ranks; ++target)
        FAILS(target == 0 ? MPI_ERR_RMA_RANGE : MPI_SUCCESS,
              MPI_Put(&unit, 1, MPI_INT, target, rank, 1, MPI_INT, window));
    MPI_Win_fence(0, window);
    for (ptrdiff_t origin = 0; rank != 0 && origin < ranks; ++origin)
        CHECK(memory[origin * (rank + 1)] == (origin + 1) * (int)sizeof(int));
    MPI_Win_free(&window);
}

/// All within one epoch, so that only the attachments tell a peer of a change.
static void attachments(void)
{
    enum { COUNT = 200 };
    MPI_Aint start;
    MPI_Get_address(in, &start);
    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    MPI_Win_set_errhandler(window, MPI_ERRORS_RETURN);
    MPI_Win_lock_all(0, window);
    FAILS(MPI_SUCCESS, MPI_Win_attach(window, in + 1, 0));
    for (int at = 0; at < COUNT; ++at)
        FAILS(MPI_SUCCESS, MPI_Win_attach(window, in + at * 7 % COUNT, sizeof(int)));
    FAILS(MPI_ERR_RMA_ATTACH, MPI_Win_attach(window, in + COUNT - 1, sizeof(int[2])));
    FAILS(MPI_ERR_BASE, MPI_Win_detach(window, in + COUNT));
    MPI_Allgather(&start, 1, MPI_AINT, starts, 1, MPI_AINT, MPI_COMM_WORLD);
    FAILS(MPI_SUCCESS, put(fill(COUNT, rank), COUNT, next, 0));
    MPI_Win_flush(next, window);
    barrier();
    CHECK(holds(in, COUNT, previous));

    for (int at = 1; at < COUNT; ++at)
        FAILS(MPI_SUCCESS, MPI_Win_detach(window, in + at));
    FAILS(MPI_SUCCESS, MPI_Win_detach(window, in + 1));
    FAILS(MPI_ERR_BASE, MPI_Win_detach(window, in + 1));
    MPI_Win_attach(window, in + 2, sizeof(int[COUNT]));
    barrier();
    FAILS(MPI_ERR_RMA_RANGE, put(out, 1, next, 1));
    FAILS(MPI_SUCCESS, put(out, COUNT, next, 2));
    MPI_Win_unlock_all(window);
    MPI_Win_free(&window);
    CHECK(holds(in, 2, previous) && holds(in + 2, COUNT, previous));
}

/// Rank 0's part of a collective must go on while it only polls its window.
static void polling(void)
{
    MPI_Request request;
    flavor = MPI_WIN_FLAVOR_CREATE;
    open_window();
    MPI_Win_lock_all(0, window);
    MPI_Iallreduce(out, in, LONGEST, MPI_INT, MPI_MAX, MPI_COMM_WORLD, &request);
    for (int seen = 0; rank == 0 && !seen; MPI_Win_flush(0, window))
        get(&seen, 1, 0);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (rank == 1)
        put(fill(1, 0), 1, 0, 0);
    MPI_Win_unlock_all(window);
    MPI_Win_free(&window);
}

static long peak_kibibytes(void)
{
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss;
}

/// One epoch packs 120 MB.
static void packed_copies(void)
{
    enum { BLOCK = 1000, BLOCKS = LONGEST / BLOCK / 2 };
    MPI_Datatype gaps;
    MPI_Type_vector(BLOCKS, BLOCK, 2 * BLOCK, MPI_INT, &gaps);
    MPI_Type_commit(&gaps);
    flavor = MPI_WIN_FLAVOR_CREATE;
    open_window();
    const long before = peak_kibibytes();
    MPI_Win_fence(0, window);
    for (int round = 0; rank == 0 && round < 200; ++round)
        MPI_Put(out, 1, gaps, 1, 0, BLOCKS * BLOCK, MPI_INT, window);
    MPI_Win_fence(0, window);
    CHECK(peak_kibibytes() - before < 40000);
    MPI_Win_free(&window);
    MPI_Type_free(&gaps);
}

/// Open MPI's own component makes this kind, for the ranks of each host.
static void shared(void)
{
    MPI_Comm host;
    MPI_Aint size;
    int unit, *first, leader = rank;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
    MPI_Bcast(&leader, 1, MPI_INT, 0, host);
    MPI_Win_allocate_shared(sizeof(int), 1, MPI_INFO_NULL, host, &memory, &window);
    *memory = value(0, rank);
    MPI_Win_fence(0, window);
    MPI_Win_shared_query(window, 0, &size, &unit, &first);
    CHECK(holds(first, 1, leader));
    MPI_Win_free(&window);
    MPI_Comm_free(&host);
}

/// More than a worker can offer for direct access. MPI_Finalize must free them.
static void many(void)
{
    enum { COUNT = 2500 };
    for (int at = 0; at < COUNT; ++at) {
        const int mine = at + rank;
        MPI_Win_allocate(sizeof(int), 1, MPI_INFO_NULL, MPI_COMM_WORLD, &memory, &window);
        MPI_Win_fence(0, window);
        MPI_Put(&mine, 1, MPI_INT, next, 0, 1, MPI_INT, window);
        MPI_Win_fence(0, window);
        CHECK(*memory == at + previous);
    }
}

/// Rank 1 dies while it holds the lock of rank 0, which prints "passed" and ends the job.
static void killed(void)
{
    flavor = MPI_WIN_FLAVOR_CREATE;
    open_window();
    MPI_Win_set_errhandler(window, MPI_ERRORS_RETURN);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, next, 0, window);
    barrier();
    if (rank == 1) {
        MPI_Recv(NULL, 0, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        raise(SIGKILL);
    }
    MPI_Send(NULL, 0, MPI_INT, 1, 0, MPI_COMM_WORLD);
    while (get(in, 1, 1) == MPI_SUCCESS && MPI_Win_flush(1, window) == MPI_SUCCESS) {
    }
    MPI_Request request;
    FAILS(MPI_SUCCESS, MPI_Rget(in, 1, MPI_INT, 1, 0, 1, MPI_INT, window, &request));
    FAILS(MPI_ERR_OTHER, MPI_Wait(&request, MPI_STATUS_IGNORE));
    FAILS(MPI_ERR_OTHER, MPI_Win_unlock(1, window));
    FAILS(MPI_ERR_OTHER, MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, window));
    FAILS(MPI_ERR_OTHER, MPI_Win_lock(MPI_LOCK_SHARED, 1, 0, window));
    MPI_Group dead = group_of(1);
    FAILS(MPI_SUCCESS, MPI_Win_post(dead, 0, window));
    FAILS(MPI_ERR_OTHER, MPI_Win_wait(window));
    FAILS(MPI_ERR_OTHER, MPI_Win_start(dead, 0, window));
    FAILS(MPI_ERR_OTHER, MPI_Win_fence(0, window));
    FAILS(MPI_ERR_OTHER, MPI_Win_free(&window));
    puts("passed");
    fflush(stdout);
    _exit(EXIT_FAILURE);
}

static const struct {
    const char *name;
    void (*run)(void);
    bool on_each_flavor;
} checks[] = {
    {"fences", fences, true},
    {"post_and_start", post_and_start, true},
    {"locks", locks, true},
    {"datatypes", datatypes, true},
    {"requests", requests, true},
    {"operators", operators, true},
    {"atomicity", atomicity, true},
    {"threads", threads, true},
    {"misuse", misuse, true},
    {"computing", computing, true},
    {"stopped", stopped, false},
    {"units", units, false},
    {"attachments", attachments, false},
    {"polling", polling, false},
    {"packed_copies", packed_copies, false},
    {"shared", shared, false},
    {"many", many, false},
    {"killed", killed, false},
};

static void run(const char *name)
{
    const int flavors[] = {MPI_WIN_FLAVOR_CREATE, MPI_WIN_FLAVOR_ALLOCATE, MPI_WIN_FLAVOR_DYNAMIC};
    int found = 0;
    while (strcmp(checks[found].name, name) != 0)
        CHECK(++found < LENGTH(checks));
    if (!checks[found].on_each_flavor) {
        checks[found].run();
        return;
    }
    for (int at = 0; at < LENGTH(flavors); ++at) {
        flavor = flavors[at];
        open_window();
        checks[found].run();
        MPI_Win_free(&window);
    }
}

int main(int argc, char **argv)
{
    if (start_mpi(argc, argv))
        adders = 3;
    CHECK(ranks > 1 && ranks <= MOST_RANKS);
    for (int at = 1; at < argc; ++at)
        run(argv[at]);
    barrier();
    if (rank == 0)
        puts("passed");
    return MPI_Finalize();
}
