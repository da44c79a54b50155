# SPDX-License-Identifier: BSD-3-Clause
scripted_peer = executable('scripted-peer', 'scripted_peer.cpp', dependencies: weft_dep)

foreach name : ['testpmd', 'bad_input', 'processes', 'examples', 'compare', 'udp', 'ethdev']
    test(name, find_program('python3'),
        args: [files('runner.py'), 'test_' + name],
        env: {'WEFT_BUILD': meson.project_build_root(), 'PYTHONDONTWRITEBYTECODE': '1'},
        depends: [testpmd, examples, scripted_peer],
        suite: 'system',
        timeout: 240,
    )
endforeach
