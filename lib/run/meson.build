lib_sources += files('capture.c', 'constant.c', 'create.c', 'fallback.c', 'inspect.c', 'launch.c', 'launch_fast.c',
  'launch_with.c', 'prebuild.c', 'values.c', 'warm.c')
