# SPDX-License-Identifier: BSD-3-Clause
unit_tests += {'udp': files('../reliable/host.cpp', 'port.cpp')}
