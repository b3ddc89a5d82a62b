executable('bench-launch', 'launch.c', dependencies: [bench_dep, kiln_dep, cuda_headers], kwargs: links_driver)
