lib_sources += files('directory.c', 'disk.c', 'prune.c')
