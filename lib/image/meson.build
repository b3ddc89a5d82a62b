lib_sources += files('image.c')
