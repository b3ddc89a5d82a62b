dataframe_test = executable('test_dataframe', 'test_dataframe.c',
  dependencies: [test_dep, dataframe_dep, cuda_headers, libdl], kwargs: links_driver)
test('dataframe', dataframe_test, env: sim_env, depends: [sim_driver, kiln_worker], suite: 'examples',
  timeout: 600)

modelled_pipeline = executable('modelled_pipeline', '../../examples/pipeline.c', 'blur_model.c',
  include_directories: '..', dependencies: [kiln_dep, cuda_headers, libdl], kwargs: links_driver)
test_pipeline = find_program('test_pipeline.sh')
test('pipeline_example', test_pipeline, args: modelled_pipeline, env: sim_env, suite: 'examples', timeout: 600)
test('pipeline_example_on_gpu', on_gpu, args: [files('test_pipeline.sh'), pipeline_example], env: test_env,
  suite: ['examples', 'gpu'], timeout: 600)

test('cutlass_compiles', find_program('test_cutlass.sh'), args: ['compile', kiln_command], env: test_env,
  depends: kiln_worker, suite: ['examples', 'slow'], timeout: 600)
test('tma_example_on_gpu', on_gpu, args: [files('test_cutlass.sh'), 'run', tma_example], env: test_env,
  depends: kiln_worker, suite: ['examples', 'gpu'], timeout: 600)

# A library built with a sanitizer cannot be loaded into a plain Python.
if get_option('b_sanitize') == 'none'
  python_path = [meson.project_source_root() / 'tests/support', meson.project_source_root() / 'examples/dataframe']
  test('dataframe_values', find_program('python3'), args: files('test_dataframe_values.py'),
    depends: [dataframe, kiln_worker],
    env: test_env + {'DATAFRAME_LIBRARY': dataframe.full_path(), 'PYTHONPATH': ':'.join(python_path)},
    suite: ['examples', 'gpu'], timeout: 600)
endif
