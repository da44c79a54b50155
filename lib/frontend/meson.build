# SPDX-License-Identifier: BSD-3-Clause
frontend_sources = files('start.cpp', 'statistics.cpp')
