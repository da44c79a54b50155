# SPDX-License-Identifier: BSD-3-Clause
if not (has_nic_model and has_mlx5 and has_efa)
    subdir_done()
endif
beds += ['mlx5-model', 'efa-model']
bed_sources += files('beds.cpp')
bed_deps += nic_model
