# SPDX-License-Identifier: BSD-3-Clause
project('hello', 'c', 'cpp')

weft = dependency('weft')
executable('hello-c', 'hello.c', dependencies: weft)
executable('hello', 'hello.cpp', dependencies: weft, override_options: ['cpp_std=c++20'])
