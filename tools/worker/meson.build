# It exports its own `remove`, for NVRTC to call: see precompiled.c.
kiln_worker = executable('kiln-worker', 'main.c', 'precompiled.c', 'spawner.c', 'worker.c',
  dependencies: kiln_internal_dep, link_args: '-Wl,--export-dynamic-symbol=remove',
  install: true, install_dir: worker_directory)
