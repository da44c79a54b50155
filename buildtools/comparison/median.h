// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <stdlib.h>

enum { ROUNDS = 9 };

static inline int by_value(const void *one, const void *other)
{
    const double difference = *(const double *)one - *(const double *)other;
    return (difference > 0) - (difference < 0);
}

static inline double median(double rounds[ROUNDS])
{
    qsort(rounds, ROUNDS, sizeof *rounds, by_value);
    return rounds[ROUNDS / 2];
}
