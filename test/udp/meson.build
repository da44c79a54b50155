# SPDX-License-Identifier: BSD-3-Clause
unit_tests += {'udp': host_sources + files('datagrams.cpp', 'port.cpp', 'routes.cpp', 'streams.cpp')}
