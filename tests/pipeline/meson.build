foreach name : ['batching', 'builds', 'driver_abi', 'names', 'priority', 'settings']
  test(name, executable(name, name + '.c', 'rig.c', dependencies: [test_dep, kiln_internal_dep, cuda_headers]),
    env: name == 'priority' ? sim_env : test_env, depends: [kiln_worker, sim_driver],
    suite: 'pipeline', timeout: 600)
endforeach

fuzzers += {'names': files('fuzz_names.c')}
