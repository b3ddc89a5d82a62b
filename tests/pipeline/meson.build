foreach name : ['batching', 'builds', 'driver_abi', 'names', 'settings']
  test(name, executable(name, name + '.c', 'rig.c', dependencies: [test_dep, kiln_internal_dep, cuda_headers]),
    env: test_env, depends: kiln_worker, suite: 'pipeline', timeout: 600)
endforeach

fuzzers += {'names': files('fuzz_names.c')}
