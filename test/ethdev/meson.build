# SPDX-License-Identifier: BSD-3-Clause
beds += 'ethdev'
bed_sources += files('bed.cpp')
