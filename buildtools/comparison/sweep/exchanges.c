// SPDX-License-Identifier: BSD-3-Clause
#include "exchanges.h"

#include "../two_cores.h"

#include <string.h>

enum { DATA = 1, SIGNAL = 2, CACHE_LINE = 64, WIDEST_WINDOW = 64, WINDOW_BYTES = 4 << 20 };

/// Both sides count alike, so that no buffer holds the next message's bytes already.
static long laps_before;

long window_for(size_t size)
{
    const size_t fitting = WINDOW_BYTES / size;
    return fitting > WIDEST_WINDOW ? WIDEST_WINDOW : fitting < 2 ? 2 : (long)fitting;
}

static unsigned char *slot_at(const struct exchange *test, long slot)
{
    return test->buffers + (size_t)slot * ((test->size + CACHE_LINE - 1) / CACHE_LINE * CACHE_LINE);
}

static void await(const struct exchange *test, const bool *busy)
{
    while (*busy)
        test->with->poll();
}

static void send_signal(const struct exchange *test)
{
    bool busy;
    test->with->send(test->buffers, 0, SIGNAL, &busy);
    await(test, &busy);
}

static void await_signal(const struct exchange *test)
{
    bool busy;
    test->with->receive(test->buffers, 0, SIGNAL, &busy);
    await(test, &busy);
}

static void write_and_send(const struct exchange *test, unsigned char *message, long serial,
                           bool *busy)
{
    await(test, busy);
    if (test->touched)
        memset(message, (unsigned char)(laps_before + serial), test->size);
    test->with->send(message, test->size, DATA, busy);
}

static void await_and_read(const struct exchange *test, const unsigned char *message, long serial,
                           const bool *busy)
{
    await(test, busy);
    bool holds = true;
    for (size_t offset = 0; test->touched && offset < test->size; offset += CACHE_LINE)
        holds &= message[offset] == (unsigned char)(laps_before + serial);
    if (!holds)
        errx(EXIT_FAILURE, "a message of %zu bytes arrived wrong", test->size);
}

void pingpong(const struct exchange *test, long round_trips)
{
    unsigned char *out = test->buffers, *in = test->buffers + LONGEST_MESSAGE;
    bool sending = false, receiving = false;
    for (long step = !test->leads; step < 2 * round_trips + !test->leads; ++step) {
        const long serial = (step - !test->leads) / 2;
        if (step % 2 == 0) {
            write_and_send(test, out, serial, &sending);
            if (test->unexpected)
                send_signal(test);
            if (test->departures)
                test->departures[serial] = seconds_now();
        } else {
            if (test->unexpected)
                await_signal(test);
            test->with->receive(in, test->size, DATA, &receiving);
            await_and_read(test, in, serial, &receiving);
        }
    }
    await(test, &sending);
    laps_before += round_trips;
}

static void send_stream(const struct exchange *test, long windows)
{
    const long window = window_for(test->size);
    bool busy[WIDEST_WINDOW] = {0};
    for (long lap = 0; lap < windows; ++lap)
        for (long slot = 0; slot < window; ++slot)
            write_and_send(test, slot_at(test, test->touched ? slot : 0), lap + slot, &busy[slot]);
    if (test->unexpected)
        send_signal(test);
    await_signal(test);
    for (long slot = 0; slot < window; ++slot)
        await(test, &busy[slot]);
}

static void receive_stream(const struct exchange *test, long windows)
{
    const long window = window_for(test->size);
    bool busy[WIDEST_WINDOW];
    if (test->unexpected)
        await_signal(test);
    for (long lap = 0; lap <= windows; ++lap) {
        for (long slot = 0; slot < window; ++slot) {
            unsigned char *message = slot_at(test, test->touched ? slot : 0);
            if (lap > 0)
                await_and_read(test, message, lap - 1 + slot, &busy[slot]);
            if (lap < windows)
                test->with->receive(message, test->size, DATA, &busy[slot]);
        }
    }
    send_signal(test);
}

void stream(const struct exchange *test, long windows)
{
    const long at_a_time = test->unexpected ? 1 : windows;
    for (long done = 0; done < windows; done += at_a_time, laps_before += at_a_time)
        (test->leads ? send_stream : receive_stream)(test, at_a_time);
}
