# SPDX-License-Identifier: BSD-3-Clause
subdir('udp')
subdir('shm')
subdir('ethdev')
