// SPDX-License-Identifier: BSD-3-Clause
#include "patterns.h"

#include "../two_cores.h"

#include <string.h>

enum { CACHE_LINE = 64, MOST_TOUCHED_IN_WINDOW = 4 << 20 };

/// Both sides count their laps alike, so no buffer holds the next message's bytes already.
static unsigned char serial;

static unsigned char *outgoing(const struct test *test) { return test->buffers; }
static unsigned char *incoming(const struct test *test) { return test->buffers + LONGEST_MESSAGE; }

static void write_message(const struct test *test, unsigned char *message, unsigned char value)
{
    const size_t end = test->touched ? test->size : 0;
    for (size_t at = 0; at < end; at += CACHE_LINE)
        message[at] = value;
}

static void check_message(const struct test *test, const unsigned char *message,
                          unsigned char value)
{
    const size_t end = test->touched ? test->size : 0;
    for (size_t at = 0; at < end; at += CACHE_LINE)
        if (message[at] != value)
            errx(EXIT_FAILURE, "a message of %zu bytes arrived wrong", test->size);
}

static void post_signal(const struct test *test)
{
    test->with->post_send(outgoing(test), 0, SIGNAL_TAG);
}

static void await_signal(const struct test *test)
{
    test->with->post_receive(incoming(test), 0, SIGNAL_TAG);
    test->with->finish();
}

static void post_message(const struct test *test)
{
    write_message(test, outgoing(test), serial);
    test->with->post_send(outgoing(test), test->size, DATA_TAG);
}

static void await_message(const struct test *test)
{
    test->with->finish();
    check_message(test, incoming(test), serial);
}

/// The leader posts its receive before its send, and the other side before it waits.
static void early_pingpong(const struct test *test, long laps)
{
    for (long lap = 0; lap < laps; ++lap, ++serial) {
        test->with->post_receive(incoming(test), test->size, DATA_TAG);
        if (test->leads) {
            post_message(test);
            if (test->departures)
                test->departures[lap] = seconds_now();
            await_message(test);
        } else {
            await_message(test);
            post_message(test);
            test->with->finish();
        }
    }
}

static void late_pingpong(const struct test *test, long laps)
{
    for (long lap = 0; lap < laps; ++lap, ++serial) {
        for (int half = 0; half < 2; ++half) {
            if (test->leads == (half == 0)) {
                post_message(test);
                post_signal(test);
            } else {
                await_signal(test);
                test->with->post_receive(incoming(test), test->size, DATA_TAG);
                await_message(test);
            }
        }
    }
    test->with->finish();
}

static void blocking_pingpong(const struct test *test, long laps)
{
    for (long lap = 0; lap < laps; ++lap, ++serial) {
        for (int half = 0; half < 2; ++half) {
            if (test->leads == (half == 0)) {
                write_message(test, outgoing(test), serial);
                test->with->send(outgoing(test), test->size, DATA_TAG);
            } else {
                test->with->receive(incoming(test), test->size, DATA_TAG);
                check_message(test, incoming(test), serial);
            }
        }
    }
}

static void pingpong(const struct test *test, long laps)
{
    if (test->late)
        late_pingpong(test, laps);
    else if (test->with->send)
        blocking_pingpong(test, laps);
    else
        early_pingpong(test, laps);
}

/// Both sides send at once.
static void exchange(const struct test *test, long laps)
{
    for (long lap = 0; lap < laps; ++lap, ++serial) {
        test->with->post_receive(incoming(test), test->size, DATA_TAG);
        post_message(test);
        await_message(test);
    }
}

/// Messages that are touched have a buffer each, so fewer of the long ones make a window.
static long window_width(const struct test *test)
{
    const long fitting = test->touched ? MOST_TOUCHED_IN_WINDOW / (long)test->size : WIDEST_WINDOW;
    return fitting > WIDEST_WINDOW ? WIDEST_WINDOW : fitting < 2 ? 2 : fitting;
}

/// The receiver posts a window of receives, and then asks for the messages. A late receiver asks
/// first, and posts once the sender says that all have been sent.
static void window(const struct test *test, long laps)
{
    const struct contender *with = test->with;
    const size_t stride = test->touched ? test->size : 0;
    const size_t width = (size_t)window_width(test);
    for (long lap = 0; lap < laps; ++lap, ++serial) {
        if (test->leads) {
            await_signal(test);
            for (size_t slot = 0; slot < width; ++slot) {
                write_message(test, test->buffers + slot * stride, (unsigned char)(serial + slot));
                with->post_send(test->buffers + slot * stride, test->size, DATA_TAG);
            }
            if (test->late)
                post_signal(test);
            with->finish();
            continue;
        }
        if (test->late) {
            post_signal(test);
            await_signal(test);
        }
        for (size_t slot = 0; slot < width; ++slot)
            with->post_receive(test->buffers + slot * stride, test->size, DATA_TAG);
        if (!test->late)
            post_signal(test);
        with->finish();
        for (size_t slot = 0; slot < width; ++slot)
            check_message(test, test->buffers + slot * stride, (unsigned char)(serial + slot));
    }
}

/// Sums doubles. Where the data is not touched, the last term still changes and is checked.
static void allreduce(const struct test *test, long laps)
{
    enum { STRIDE = CACHE_LINE / sizeof(double) };
    double *terms = (double *)outgoing(test), *sums = (double *)incoming(test);
    const size_t count = test->size / sizeof(double);
    const size_t first = test->touched ? 0 : count - 1;
    for (long lap = 0; lap < laps; ++lap, ++serial) {
        const double term = test->leads ? serial : 2.0 * serial, sum = 3.0 * serial;
        for (size_t at = first; at < count; at += STRIDE)
            terms[at] = term;
        test->with->allreduce(terms, sums, count);
        for (size_t at = first; at < count; at += STRIDE)
            if (sums[at] != sum)
                errx(EXIT_FAILURE, "a sum of %zu bytes is wrong", test->size);
    }
}

static long one_step(const struct test *test)
{
    (void)test;
    return 1;
}

static long two_steps(const struct test *test) { return 2 * one_step(test); }

const struct pattern *find_pattern(const char *test_name)
{
    static const struct pattern patterns[] = {
        {"pingpong", pingpong, two_steps},
        {"exchange", exchange, one_step},
        {"window", window, window_width},
        {"allreduce", allreduce, one_step},
    };
    for (size_t at = 0; at < sizeof patterns / sizeof *patterns; ++at)
        if (strncmp(test_name, patterns[at].name, strlen(patterns[at].name)) == 0)
            return &patterns[at];
    errx(EXIT_FAILURE, "%s starts with no pattern's name", test_name);
}

void post_idle_receives(const struct test *test, int count)
{
    for (int each = 0; each < count; ++each)
        test->with->post_receive(incoming(test), test->size, FIRST_IDLE_TAG + each);
    test->with->forget();
}

void send_idle_messages(const struct test *test, int count)
{
    for (int each = 0; each < count; ++each)
        test->with->post_send(outgoing(test), test->size, FIRST_IDLE_TAG + each);
    test->with->finish();
}
