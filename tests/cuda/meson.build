test('cuda_carried_headers', executable('carried_headers', 'carried_headers.c', dependencies: source_rig), kwargs: no_driver,
  suite: ['cuda', 'any_toolkit'])

test('cuda_toolkit', executable('toolkit', 'toolkit.c', dependencies: compiler_rig),
  kwargs: simulated + {'depends': [kiln_worker, sim_driver, old_sim_driver]},
  suite: ['cuda', 'any_nvrtc'])

test('cuda_driver_abi', executable('driver_abi', 'driver_abi.c', dependencies: jobs_rig), kwargs: no_driver,
  suite: 'cuda')

program = executable('facts', 'facts.c', kwargs: launching)
test('cuda_facts', program, kwargs: simulated, suite: 'cuda')
test('cuda_facts_on_cuda12', program, kwargs: simulated_12, suite: 'cuda')
test('cuda_facts_on_gpu', on_gpu, args: program, kwargs: no_driver, suite: 'gpu')

test('cuda_old_driver', executable('old_driver', 'old_driver.c', kwargs: launching), env: old_sim_env,
  depends: old_sim_driver, suite: 'cuda', timeout: 600)

fuzzers += {'elf_notes': files('fuzz_elf_notes.c')}
