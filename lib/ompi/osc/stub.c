/* SPDX-License-Identifier: BSD-3-Clause */
/* mca_osc_weft.so: the component as Open MPI sees it. See loader.h. */
#include "ompi/loader.h"
#include "ompi/osc/entry.h"

OMPI_DECLSPEC extern ompi_osc_base_component_t mca_osc_weft_component;

/* Open MPI has chosen its PML by now. It unloads a component that fails here. */
static int init(bool progress_threads, bool mpi_threads)
{
    (void)progress_threads;
    (void)mpi_threads;
    const struct weft_osc_entry *entry = module_symbol("weft_ompi_osc");
    if (!entry || !entry->is_selected())
        return OMPI_ERR_NOT_AVAILABLE;
    mca_osc_weft_component.osc_query = entry->query;
    mca_osc_weft_component.osc_select = entry->create;
    return OMPI_SUCCESS;
}

static int finalize(void) { return OMPI_SUCCESS; }

ompi_osc_base_component_t mca_osc_weft_component = {
    .osc_version =
        {
            OMPI_OSC_BASE_VERSION_3_0_0,
            .mca_component_name = "weft",
            .mca_component_major_version = WEFT_MAJOR_VERSION,
            .mca_component_minor_version = WEFT_MINOR_VERSION,
        },
    .osc_init = init,
    .osc_finalize = finalize,
};
