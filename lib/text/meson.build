lib_sources += files('declarations.c', 'directives.c', 'encoding.c', 'kernel_list.c', 'kernel_name.c', 'lexer.c',
  'text.c', 'word_list.c')
