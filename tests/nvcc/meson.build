test('nvcc_dialects', executable('dialects', 'dialects.c', dependencies: source_rig), kwargs: no_driver,
  suite: ['nvcc', 'any_toolkit'])

foreach name : ['against_nvcc', 'random_against_nvcc']
  test('nvcc_' + name, find_program(name + '.py'), args: kiln_command, kwargs: no_driver + {'timeout': 900},
    suite: ['nvcc', 'slow'])
endforeach

fuzzers += {'reading': files('fuzz_reading.c')}
