# SPDX-License-Identifier: BSD-3-Clause
unit_tests += {'udp': host_sources + files('port.cpp', 'routes.cpp', 'streams.cpp')}
