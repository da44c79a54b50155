# SPDX-License-Identifier: BSD-3-Clause
weft_sources += files('optional.cpp')
subdir('udp')
subdir('shm')
subdir('ethdev')
subdir('common/rdma')
subdir('verbs')
subdir('mlx5')
subdir('efa')
