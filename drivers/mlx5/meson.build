# SPDX-License-Identifier: BSD-3-Clause
mlx5dv = dependency('libmlx5', include_type: 'system', required: get_option('rdma'))
has_mlx5 = ibverbs.found() and mlx5dv.found() and host_machine.cpu_family() in ['x86_64', 'aarch64']
summary('mlx5 driver', has_mlx5 ? 'yes' : 'no: it needs verbs, libmlx5, and x86-64 or Arm')
if has_mlx5
    weft_deps += mlx5dv.partial_dependency(compile_args: true) # See rdma/handles.hpp.
    weft_sources += files('queues.cpp', 'rings.cpp')
endif
