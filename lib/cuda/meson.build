lib_sources += files('arch.c')
