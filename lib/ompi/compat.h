/* SPDX-License-Identifier: BSD-3-Clause */
/* All that differs between Open MPI 4.1 and 5.0. Include it before any other header of theirs. */
#pragma once

#ifdef __cplusplus
#include "core/call.hpp" /* First, because Open MPI makes `restrict` a macro. */
#endif

#include <ompi_config.h>

/* NOLINTBEGIN(modernize-use-nullptr): this is C too */

#if OMPI_MAJOR_VERSION == 4

#include <opal/threads/thread_usage.h>

#ifdef __cplusplus
/* request.h converts a void * implicitly in its calls of this function, which only C allows. */
static inline bool opal_thread_compare_exchange_strong_ptr(volatile intptr_t *word, void *expected,
                                                           void *value)
{
    return opal_thread_compare_exchange_strong_ptr(word, static_cast<void **>(expected), value);
}
#endif

#include <ompi/communicator/communicator.h>
#include <opal/mca/pmix/pmix.h>

#define WEFT_PML_VERSION MCA_PML_BASE_VERSION_2_0_0
#define WEFT_MODEX_GLOBAL OPAL_PMIX_GLOBAL

static inline uint32_t context_id(ompi_communicator_t *comm) { return ompi_comm_get_cid(comm); }
static inline bool wants_fault_tolerance(void) { return false; }
static inline bool commit_modex(void) { return opal_pmix.commit() == OPAL_SUCCESS; }
static inline bool exchange_modex(void) { return opal_pmix.fence(NULL, true) == OPAL_SUCCESS; }

/* False unless MPI_Comm_spawn started this job. */
static inline bool find_parent_job(opal_jobid_t *job)
{
    /* It reads JOB.RANK:TAG, and JOB is also the job's name in PMIx. */
    const char *port = getenv("OMPI_PARENT_PORT");
    char name[16];
    if (!port || sscanf(port, "%15[0-9]", name) != 1)
        return false;
    *job = (opal_jobid_t)strtoul(name, NULL, 10);
    opal_pmix.register_jobid(*job, name);
    return true;
}

#else

#undef MCA_threads_base_include_HEADER
#undef MCA_threads_mutex_base_include_HEADER
#undef MCA_threads_tsd_base_include_HEADER
#define MCA_threads_base_include_HEADER "ompi/compat_threads.h"
#define MCA_threads_mutex_base_include_HEADER "ompi/compat_threads.h"
#define MCA_threads_tsd_base_include_HEADER "ompi/compat_threads.h"

/* event.h opens `extern "C"` twice and closes it once. */
BEGIN_C_DECLS
#pragma push_macro("BEGIN_C_DECLS")
#pragma push_macro("END_C_DECLS")
#undef BEGIN_C_DECLS
#undef END_C_DECLS
#define BEGIN_C_DECLS
#define END_C_DECLS
#include <opal/util/event.h>
#pragma pop_macro("BEGIN_C_DECLS")
#pragma pop_macro("END_C_DECLS")
END_C_DECLS

#include <opal/class/opal_hash_table.h>

#ifdef __cplusplus
/* communicator.h converts a void * implicitly in its call of this function, which only C allows. */
static inline int opal_hash_table_get_value_ptr(opal_hash_table_t *table, const void *key,
                                                size_t size, void *value)
{
    return opal_hash_table_get_value_ptr(table, key, size, static_cast<void **>(value));
}
#endif

#include <ompi/communicator/communicator.h>
#include <opal/mca/pmix/pmix-internal.h>

#define WEFT_PML_VERSION MCA_PML_BASE_VERSION_2_1_0
#define WEFT_MODEX_GLOBAL PMIX_GLOBAL

static inline uint32_t context_id(ompi_communicator_t *comm)
{
    return ompi_comm_get_local_cid(comm);
}

static inline bool wants_fault_tolerance(void)
{
#if OPAL_ENABLE_FT_MPI
    return ompi_ftmpi_enabled;
#else
    return false;
#endif
}

static inline bool commit_modex(void) { return PMIx_Commit() == PMIX_SUCCESS; }

static inline bool exchange_modex(void)
{
    pmix_info_t collect;
    PMIX_INFO_LOAD(&collect, PMIX_COLLECT_DATA, NULL, PMIX_BOOL);
    return PMIx_Fence(NULL, 0, &collect, 1) == PMIX_SUCCESS;
}

static inline bool find_parent_job(opal_jobid_t *job)
{
    pmix_value_t *parent = NULL;
    if (!getenv("OMPI_PARENT_PORT") ||
        PMIx_Get(&opal_process_info.myprocid, PMIX_PARENT_ID, NULL, 0, &parent) != PMIX_SUCCESS)
        return false;
    opal_pmix_convert_nspace(job, parent->data.proc->nspace);
    PMIX_VALUE_RELEASE(parent);
    return true;
}

#endif

/* NOLINTEND(modernize-use-nullptr) */
