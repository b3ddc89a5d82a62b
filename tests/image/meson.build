foreach name : ['names', 'parameters']
  test('image_' + name, executable(name, name + '.c', dependencies: jobs_rig), kwargs: no_driver,
    suite: 'image')
endforeach

fuzzers += {'names': files('fuzz_names.c'), 'ready': files('fuzz_ready.c')}
