rig_dep = declare_dependency(dependencies: [test_dep, cuda_headers, cc.find_library('dl', required: false)],
  link_with: static_library('rig', 'elsewhere.c', 'kernels.c', 'nvcc.c', 'rig.c', 'tables.c',
    dependencies: [test_dep, cuda_headers], include_directories: public_include))

# These run on the simulator as CUDA 13 and as CUDA 12, and again on the real driver where there is one.
foreach name : ['architectures', 'attributes', 'background', 'facts', 'globals', 'launch', 'launch_with',
    'lifetimes', 'linked', 'ready', 'startup', 'targets', 'typed', 'warm', 'writes']
  program = executable('test_' + name, 'test_@0@.c'.format(name), dependencies: [rig_dep, kiln_dep],
    kwargs: links_driver)
  test(name, program, env: sim_env, suite: 'driver', timeout: 600)
  test(name + '_on_cuda12', program, env: cuda12_sim_env, depends: cuda12_sim_driver, suite: 'driver', timeout: 600)
  test(name + '_on_gpu', on_gpu, args: program, env: test_env, suite: 'gpu', timeout: 600)
endforeach

cub = executable('test_cub', 'test_cub.c', dependencies: [rig_dep, kiln_dep], kwargs: links_driver)
test('cub', cub, env: sim_env, suite: ['driver', 'slow'], timeout: 600)
test('cub_on_gpu', on_gpu, args: cub, env: test_env, suite: 'gpu', timeout: 600)

test('old_driver', executable('test_old_driver', 'test_old_driver.c', dependencies: [rig_dep, kiln_dep],
  kwargs: links_driver), env: old_sim_env, depends: old_sim_driver, suite: 'driver', timeout: 600)

quiet = executable('test_quiet', 'test_quiet.c', dependencies: [rig_dep, kiln_internal_dep], kwargs: links_driver)
test('quiet', quiet, env: sim_env, depends: kiln_worker, suite: 'driver', timeout: 600)
test('quiet_on_gpu', on_gpu, args: quiet, env: test_env, depends: kiln_worker, suite: 'gpu', timeout: 600)
