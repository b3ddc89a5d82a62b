lib_sources += files('arch.c', 'build_id.c', 'carried_headers.c', 'driver.c', 'imports.c', 'nvjitlink.c', 'nvrtc.c',
  'private_library.c', 'toolkit.c', 'toolkit_names.c', 'toolkit_search.c')
