lib_sources += files('capture.c', 'create.c', 'fallback.c', 'inspect.c', 'launch.c', 'launch_fast.c', 'prebuild.c',
  'values.c', 'warm.c')
