# SPDX-License-Identifier: BSD-3-Clause
summary('verbs driver', ibverbs.found() ? 'yes' : 'no: rdma-core 44 is missing, or -Drdma=disabled')
if ibverbs.found()
    weft_sources += files('queues.cpp')
endif
