/* SPDX-License-Identifier: BSD-3-Clause */
/* What the PML's stub finds in the module. */
#pragma once

#include "ompi/compat.h"

#include <ompi/mca/pml/pml.h>

/* The MCA parameters pml_weft_*. Open MPI owns the texts, which may be NULL. */
struct weft_pml_parameters {
    char *args;
    char *iface;
    bool stats;
};

/* The symbol weft_ompi_pml. */
struct weft_pml_entry {
    /* NULL, with the cause printed, if Weft cannot start. */
    mca_pml_base_module_t *(*open)(const struct weft_pml_parameters *parameters);
    void (*close)(const struct weft_pml_parameters *parameters);
};
