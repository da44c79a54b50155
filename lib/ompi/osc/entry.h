/* SPDX-License-Identifier: BSD-3-Clause */
/* What the module gives the stub of the one-sided component. */
#pragma once

#include "ompi/compat.h"

#include <ompi/mca/osc/osc.h>

BEGIN_C_DECLS

struct weft_osc_entry {
    bool (*is_selected)(void); /* Whether the job uses Weft's PML. */
    ompi_osc_base_component_query_fn_t query;
    ompi_osc_base_component_select_fn_t create;
};

OMPI_DECLSPEC extern const struct weft_osc_entry weft_ompi_osc;

END_C_DECLS
