lib_sources += files('dump.c', 'header_set.c', 'seen_files.c', 'source.c')
