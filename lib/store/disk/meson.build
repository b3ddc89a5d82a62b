lib_sources += files('directory.c', 'disk.c', 'kept.c', 'prune.c')
