/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Open MPI loads every component in its folder, into every job. So each of Weft's is a small stub
 * in C, and the rest, with DPDK's libraries, is in one module that is loaded only for a job that
 * names the PML.
 */
#pragma once

/* Loads the module from the stub's own folder. If that fails, it prints the cause. */
void load_module(void);

/* A symbol of the module, whose name starts with weft_ompi_. NULL if no stub has loaded that. */
void *module_symbol(const char *name);
