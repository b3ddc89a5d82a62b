foreach name : ['attributes', 'background', 'launch', 'launch_with', 'typed', 'warm']
  program = executable(name, name + '.c', kwargs: launching)
  test('run_' + name, program, kwargs: simulated, suite: 'run')
  test('run_' + name + '_on_cuda12', program, kwargs: simulated_12, suite: 'run')
  test('run_' + name + '_on_gpu', on_gpu, args: program, kwargs: no_driver, suite: 'gpu')
endforeach

program = executable('graphs', 'graphs.c', kwargs: launching)
test('run_graphs', program, kwargs: simulated, suite: 'run')
test('run_graphs_on_gpu', on_gpu, args: program, kwargs: no_driver, suite: 'gpu')

program = executable('cub', 'cub.c', kwargs: launching)
test('run_cub', program, kwargs: simulated, suite: ['run', 'slow'])
test('run_cub_on_gpu', on_gpu, args: program, kwargs: no_driver, suite: 'gpu')
