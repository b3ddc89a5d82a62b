# No test touches the user's own cache, and all use the toolkit that they were built with.
test_env = {'KILN_CACHE_DIR': '', 'CUDA_HOME': import('fs').parent(toolkit_headers),
  'TEST_KILN': kiln_command.full_path()}

# test(NAME + '_on_gpu', on_gpu, args: program, env: test_env, suite: 'gpu') is a skip where there is no GPU.
on_gpu = find_program('support/on_gpu.py')

# Built for libFuzzer, as .ci/run does, a fuzz target fuzzes. Otherwise it is a test that replays its seeds.
fuzzing = '-fsanitize=fuzzer-no-link' in get_option('c_args')
fuzzers = {}
fuzz_programs = {}

foreach folder : ['support', 'sim', 'rigs', 'cuda', 'image', 'text', 'options', 'source', 'stdlib', 'nvcc', 'headers',
    'compile', 'store', 'workers', 'pch', 'jobs', 'context', 'cache', 'run', 'tune', 'whole', 'command', 'embed', 'python']
  subdir(folder)

  foreach name, sources : fuzzers
    if name not in fuzz_programs
      program = executable('fuzz_' + name, sources, fuzzing ? [] : 'support/replay.c',
        link_args: fuzzing ? '-fsanitize=fuzzer' : [], dependencies: [test_dep, command_files_dep])
      fuzz_programs += {name: program}
      seeds = meson.current_source_dir() / folder / 'seeds' / name
      test('fuzz_' + name, fuzzing ? find_program('support/fuzz.sh') : program,
        args: fuzzing ? [program, seeds] : seeds, env: test_env, suite: 'fuzz', timeout: 600)
    endif
  endforeach
endforeach
