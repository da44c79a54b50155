# SPDX-License-Identifier: BSD-3-Clause
unit_tests += {'progress': files('handing.cpp', 'launch.cpp', 'reports.cpp')}
