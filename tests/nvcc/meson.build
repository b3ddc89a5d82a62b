test('nvcc_dialects', executable('dialects', 'dialects.c', dependencies: source_rig), kwargs: no_driver,
  suite: ['nvcc', 'any_toolkit'])

foreach name : ['against_nvcc', 'random_against_nvcc']
  test('nvcc_' + name, find_program(name + '.py'), args: kiln_command, kwargs: no_driver + {'timeout': 900},
    suite: ['nvcc', 'slow'])
endforeach

test('nvcc_host_half', executable('host_half_text', 'host_half.c', dependencies: [test_dep, kiln_internal_dep]),
  suite: 'nvcc', timeout: 300)
test('nvcc_host_half_against_nvcc', find_program('host_half/judge.sh'), kwargs: no_driver, suite: 'nvcc',
  args: executable('cut', 'host_half/cut.c', dependencies: kiln_internal_dep))

fuzzers += {'reading': files('fuzz_reading.c'), 'host_half': files('fuzz_host_half.c')}
