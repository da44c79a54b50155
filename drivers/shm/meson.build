# SPDX-License-Identifier: BSD-3-Clause
weft_sources += files(
    'copy.cpp',
    'copy_method.cpp',
    'copy_relayed.cpp',
    'driver.cpp',
    'folder.cpp',
    'hello.cpp',
    'link.cpp',
    'link_locating.cpp',
    'link_meeting.cpp',
    'peer_memory.cpp',
    'poller.cpp',
    'ring_channel.cpp',
    'shm_channel.cpp',
    'socket.cpp',
)
