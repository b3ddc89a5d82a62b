foreach name : ['lto', 'options']
  test('options_' + name, executable(name, name + '.c', dependencies: source_rig), kwargs: no_driver,
    suite: ['options', 'any_toolkit'])
endforeach

fuzzers += {'options': files('fuzz_options.c')}
