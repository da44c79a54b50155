/* SPDX-License-Identifier: BSD-3-Clause */
/* What every C fragment in the manual may use without declaring it. */
#pragma once

#include <weft/weft.h>

#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

extern int argc;
extern char **argv;
extern weft_runtime *runtime;
extern weft_worker *worker;
extern weft_endpoint *endpoint;
extern weft_peer peer;
extern weft_completion room[32];
extern weft_completion done;
