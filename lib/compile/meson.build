lib_sources += files('aliases.c', 'batch_check.c', 'cubin_calls.c', 'duplicates.c', 'exit_guard.c', 'field_probe.c',
  'file_hooks.c', 'flow.c', 'graph.c', 'identity.c', 'in_process.c', 'inlining.c', 'instructions.c', 'pch_heap.c',
  'pointers.c', 'probe.c', 'ptx_module.c', 'request.c', 'run_nvjitlink.c', 'run_nvrtc.c', 'steering.c', 'uses.c')
