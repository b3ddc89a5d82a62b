lib_sources += files('source.c')
