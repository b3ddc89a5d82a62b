kiln_worker = executable('kiln-worker', 'main.c', 'address_plan.c', 'precompile.c', 'spawner.c', 'worker.c',
  dependencies: kiln_internal_dep, install: true, install_dir: worker_directory)
