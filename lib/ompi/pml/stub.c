/* SPDX-License-Identifier: BSD-3-Clause */
/* mca_pml_weft.so: the component as Open MPI sees it. See loader.h. */
#include "ompi/loader.h"
#include "ompi/pml/entry.h"

OMPI_DECLSPEC extern mca_pml_base_component_t mca_pml_weft_component;

static struct weft_pml_parameters parameters;
static const struct weft_pml_entry *entry;

static void register_parameter(const char *name, mca_base_var_type_t type, void *value,
                               const char *help)
{
    mca_base_component_var_register(&mca_pml_weft_component.pmlm_version, name, help, type, NULL, 0,
                                    0, OPAL_INFO_LVL_1, MCA_BASE_VAR_SCOPE_READONLY, value);
}

static int register_parameters(void)
{
    register_parameter("args", MCA_BASE_VAR_TYPE_STRING, &parameters.args,
                       "EAL's options and Weft's --vdev options, separated by spaces (default: "
                       "shared memory on a host, RDMA, UDP or TCP between hosts)");
    register_parameter(
        "iface", MCA_BASE_VAR_TYPE_STRING, &parameters.iface,
        "The network interfaces that Weft may use, separated by commas (default: all)");
    register_parameter("stats", MCA_BASE_VAR_TYPE_BOOL, &parameters.stats,
                       "Print what each driver carried, in MPI_Finalize");
    return OMPI_SUCCESS;
}

/* Open MPI calls this only if the job names the component: its default list of PMLs is fixed. */
static mca_pml_base_module_t *init(int *priority, bool progress_threads, bool mpi_threads)
{
    (void)progress_threads;
    (void)mpi_threads;
    *priority = 1;
    load_module();
    entry = module_symbol("weft_ompi_pml");
    return entry ? entry->open(&parameters) : NULL;
}

static int finalize(void)
{
    entry->close(&parameters);
    return OMPI_SUCCESS;
}

mca_pml_base_component_t mca_pml_weft_component = {
    .pmlm_version =
        {
            WEFT_PML_VERSION,
            .mca_component_name = "weft",
            .mca_component_major_version = WEFT_MAJOR_VERSION,
            .mca_component_minor_version = WEFT_MINOR_VERSION,
            .mca_register_component_params = register_parameters,
        },
    .pmlm_init = init,
    .pmlm_finalize = finalize,
};
