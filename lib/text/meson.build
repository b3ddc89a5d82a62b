lib_sources += files('declarations.c', 'directives.c', 'encoding.c', 'kernel_list.c', 'kernel_name.c', 'lexer.c',
  'nvrtc_log.c',
  'parameter_names.c', 'text.c', 'word_list.c')
