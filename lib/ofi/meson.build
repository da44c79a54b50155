# SPDX-License-Identifier: BSD-3-Clause
provider_sources = files(
    'address.cpp',
    'address_vector.cpp',
    'atomic.cpp',
    'completion_queue.cpp',
    'counter.cpp',
    'domain.cpp',
    'endpoint.cpp',
    'endpoint_control.cpp',
    'event_queue.cpp',
    'fabric.cpp',
    'info.cpp',
    'offer.cpp',
    'provider.cpp',
    'region.cpp',
    'rma.cpp',
    'sleepers.cpp',
    'statistics.cpp',
    'tagged.cpp',
    'untagged.cpp',
    'wait_object.cpp',
)
provider_exports = meson.current_source_dir() / 'exports.map'
