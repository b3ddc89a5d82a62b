quote = generator(find_program('sed'), output: '@PLAINNAME@.inc', capture: true,
  arguments: ['-f', meson.current_source_dir() / 'quote.sed', '@INPUT@'])

dataframe = shared_library('dataframe', 'device.c', 'engine.c', 'parse.c', 'pool.c', 'table.c',
  quote.process('kernel.cu', 'plan.h'), dependencies: [kiln_dep, cuda_headers, dependency('threads')],
  kwargs: links_driver)
dataframe_dep = declare_dependency(link_with: dataframe, include_directories: '.', dependencies: kiln_dep)
