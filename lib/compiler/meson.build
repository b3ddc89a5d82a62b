lib_sources += files('compiler.c', 'translate.c')
