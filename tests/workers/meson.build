# The simulated driver is on the library path only so that the tests can see that nothing loads it.
foreach name : ['capacity', 'finding', 'hosts', 'workers']
  test('workers_' + name, executable(name, name + '.c', dependencies: compiler_rig), kwargs: simulated,
    suite: ['workers', 'any_nvrtc'])
endforeach

fuzzers += {'wire': files('fuzz_wire.c')}
