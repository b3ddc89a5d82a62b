lib_sources += files('lto_options.c', 'option_forwarded.c', 'option_parser.c', 'option_table.c', 'option_words.c',
  'options.c')
