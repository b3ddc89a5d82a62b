recorded_source = files('recorded.c')
kiln_command = executable('kiln', 'arguments.c', 'bundle.c', 'compile.c', 'devices.c', 'disk_cache.c', 'doctor.c',
  'main.c', 'output.c', 'plan.c', 'replay.c', recorded_source, dependencies: kiln_internal_dep, install: true)
