// SPDX-License-Identifier: BSD-3-Clause
// The PML's calls, which ompi/mca/pml/pml.h describes. Open MPI has dealt with MPI_PROC_NULL.
#pragma once

#include "ompi/compat.h"

#include <ompi/mca/pml/pml.h>

#include <type_traits>

namespace weft::ompi {

std::remove_pointer_t<mca_pml_base_module_send_fn_t> send;
std::remove_pointer_t<mca_pml_base_module_isend_fn_t> isend;
std::remove_pointer_t<mca_pml_base_module_isend_init_fn_t> isend_init;

std::remove_pointer_t<mca_pml_base_module_recv_fn_t> recv;
std::remove_pointer_t<mca_pml_base_module_irecv_fn_t> irecv;
std::remove_pointer_t<mca_pml_base_module_irecv_init_fn_t> irecv_init;
std::remove_pointer_t<mca_pml_base_module_mrecv_fn_t> mrecv;
std::remove_pointer_t<mca_pml_base_module_imrecv_fn_t> imrecv;

std::remove_pointer_t<mca_pml_base_module_probe_fn_t> probe;
std::remove_pointer_t<mca_pml_base_module_iprobe_fn_t> iprobe;
std::remove_pointer_t<mca_pml_base_module_mprobe_fn_t> mprobe;
std::remove_pointer_t<mca_pml_base_module_improbe_fn_t> improbe;

} // namespace weft::ompi
