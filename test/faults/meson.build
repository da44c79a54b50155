# SPDX-License-Identifier: BSD-3-Clause
if not has_rdma_tests
    subdir_done()
endif

wrapped = []
foreach name : [
    'accept4', 'epoll_create1', 'epoll_ctl', 'eventfd', 'ftruncate64', 'getifaddrs',
    'ibv_create_cq', 'ibv_create_qp', 'ibv_create_srq', 'ibv_reg_mr', 'ibv_reg_mr_iova2',
    'memfd_create', 'mmap64', 'munmap', 'recvmsg', 'rte_mempool_create_empty',
    'rte_mempool_populate_iova', 'sendmsg', 'socket', 'syscall', 'timerfd_create',
]
    wrapped += '-Wl,--wrap=' + name
endforeach

faults_test = executable('test-faults', 'scripts.cpp', 'shortage.cpp', 'sweeps.cpp', 'trial.cpp',
    cpp_args: test_arguments,
    dependencies: [test_main, core_dep, nic_model],
    link_args: wrapped,
)
test('faults', faults_test, suite: 'unit', timeout: 400)
test('faults-thorough', faults_test, env: {'WEFT_TEST_THOROUGH': '1'}, suite: 'thorough', timeout: 1800)
