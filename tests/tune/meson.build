tune_script = files('script.c')
foreach name : ['choosing', 'guarding', 'hidden_addresses', 'overrunning']
  program = executable(name, name + '.c', tune_script, kwargs: launching)
  test('tune_' + name, program, kwargs: simulated, suite: 'tune')
  test('tune_' + name + '_on_cuda12', program, kwargs: simulated_12, suite: 'tune')
endforeach

test('tune_keeping', executable('keeping', 'keeping.c', tune_script, c_args: with_redis ? '-DWITH_REDIS' : [],
    dependencies: [driver_rig, store_fixture], kwargs: links_driver), args: meson.current_source_dir() / 'golden',
  env: sim_env, depends: [kiln_command, kiln_worker, sim_driver], suite: 'tune', timeout: 600)

test('tune_comparing', executable('comparing', 'comparing.c', dependencies: inside_deps), suite: 'tune')
test('tune_out_of_memory', executable('out_of_memory', 'out_of_memory.c', tune_script, kwargs: with_faults),
  kwargs: simulated, suite: 'tune')
test('tune_on_gpu', on_gpu, args: executable('real_times', 'real_times.c', kwargs: launching), kwargs: no_driver,
  suite: 'gpu', is_parallel: false)

fuzzers += {'tuned': files('fuzz_tuned.c')}
