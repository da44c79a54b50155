# SPDX-License-Identifier: BSD-3-Clause
subdir('runtime')
subdir('wire')
subdir('link')
subdir('reliable')
subdir('match')
subdir('proto')
subdir('endpoint')
subdir('coll')
