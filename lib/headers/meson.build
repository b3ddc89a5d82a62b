lib_sources += files('dependencies.c', 'manifest.c', 'manifest_check.c', 'paths.c', 'prepare.c', 'roots.c',
  'user_files.c', 'verify.c', 'watch.c')
