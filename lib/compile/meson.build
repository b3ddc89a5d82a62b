lib_sources += files('batch_check.c', 'duplicates.c', 'exit_guard.c', 'file_hooks.c', 'in_process.c', 'inlining.c',
  'probe.c', 'request.c', 'run_nvjitlink.c', 'run_nvrtc.c', 'uses.c')
