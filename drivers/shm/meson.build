# SPDX-License-Identifier: BSD-3-Clause
weft_sources += files(
    'channel.cpp',
    'connection.cpp',
    'contest.cpp',
    'copy.cpp',
    'copy_relayed.cpp',
    'driver.cpp',
    'examine.cpp',
    'hello.cpp',
    'link.cpp',
    'link_meeting.cpp',
    'peer_memory.cpp',
    'poller.cpp',
    'socket.cpp',
)
