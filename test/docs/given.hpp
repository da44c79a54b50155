// SPDX-License-Identifier: BSD-3-Clause
// What every C++ fragment in the manual may use without declaring it.
#pragma once

#include <weft/weft.hpp>

#include <poll.h>
#include <rte_ethdev.h>

#include <chrono>
#include <cstdio>
#include <iostream>
#include <thread>

using namespace std::chrono_literals;

extern int argc;
extern char **argv;
extern weft::Result<weft::Runtime> runtime;
extern weft::Result<weft::Worker> worker;
extern weft::Result<weft::Endpoint> endpoint;
extern weft::Peer peer;
extern weft::Completion room[32];
extern weft::Completion done;
