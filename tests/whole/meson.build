foreach name : ['exit', 'globals_model']
  program = executable(name, name + '.c', kwargs: launching)
  test('whole_' + name, program, kwargs: simulated, suite: 'whole')
  test('whole_' + name + '_on_gpu', on_gpu, args: program, kwargs: no_driver, suite: 'gpu')
endforeach

program = executable('dlclose', 'dlclose.c', kwargs: links_driver,
  dependencies: [driver_rig, kiln_dep.partial_dependency(includes: true)])
test('whole_dlclose', program, kwargs: simulated, suite: 'whole')
test('whole_dlclose_on_gpu', on_gpu, args: program, kwargs: no_driver, suite: 'gpu')

test('whole_model', executable('model', 'model.c', 'workload.c', kwargs: launching), kwargs: simulated, suite: 'whole')
test('whole_soak', executable('soak', 'soak.c', 'workload.c', kwargs: launching), args: ['2', '128'], kwargs: simulated,
  suite: ['whole', 'slow'])

# The longest test of all, so it starts first and in two halves.
failures = executable('failures', 'failures.c', 'scenario.c', kwargs: with_faults)
foreach name, cases : {'failures': 'except', 'failures_in_process': 'only'}
  test('whole_' + name, failures, args: [cases, '*_in_this_process_*'], kwargs: simulated + {'timeout': 1200},
    suite: 'whole', priority: 2)
endforeach

test('guarantees', find_program('guarantees.sh'), suite: 'whole')

# NVIDIA's wheels have no libcudart.so, so look for the versioned name.
cudart = ''
cuda_major = cc.get_define('CUDA_VERSION', prefix: '#include <cuda.h>', dependencies: cuda_headers).to_int() / 1000
foreach folder : ['lib64', 'lib', 'lib' / host_machine.cpu_family() + '-linux-gnu']
  candidate = test_env['CUDA_HOME'] / folder / 'libcudart.so.@0@'.format(cuda_major)
  if cudart == '' and import('fs').exists(candidate)
    cudart = candidate
  endif
endforeach

if cudart == ''
  test('whole_runtime', find_program('sh'), args: ['-c', 'echo The toolkit has no libcudart; exit 77'],
    suite: 'gpu')
else
  runtime_test = executable('runtime', 'runtime.c', link_args: cudart,
    build_rpath: import('fs').parent(cudart), dependencies: [test_dep, kiln_dep, cuda_headers, libdl])
  test('whole_runtime', on_gpu, args: runtime_test, env: test_env, suite: 'gpu', timeout: 600)
endif
