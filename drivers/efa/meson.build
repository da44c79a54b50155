# SPDX-License-Identifier: BSD-3-Clause
efadv = dependency('libefa', include_type: 'system', required: get_option('rdma'))
has_efa = ibverbs.found() and efadv.found()
summary('efa driver', has_efa ? 'yes' : 'no: it needs verbs and libefa')
if has_efa
    weft_deps += efadv.partial_dependency(compile_args: true) # See rdma/vendor.hpp.
    weft_sources += files('channel.cpp', 'transport.cpp')
endif
