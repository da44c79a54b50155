# SPDX-License-Identifier: BSD-3-Clause
unit_tests += {'lcores': files('handing.cpp', 'launch.cpp', 'reports.cpp')}
