lib_sources += files('format.c', 'format_record.c', 'image.c', 'symbols.c')
