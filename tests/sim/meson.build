sim_sources = files('code.c', 'context.c', 'control.c', 'device.c', 'event.c', 'graph.c', 'launch.c', 'link.c',
  'memory.c', 'module.c', 'stream.c')
sim_options = {
  'soversion': 1,
  'dependencies': [cuda_headers, dependency('threads')],
  'link_args': ['-Wl,-Bsymbolic', '-Wl,-z,nodelete', '-Wl,--version-script=' + meson.current_source_dir() / 'exports.map'],
  'link_depends': files('exports.map'),
}
sim_driver = shared_library('cuda', sim_sources, c_args: '-DSIM_VERSION=CUDA_VERSION', kwargs: sim_options)

# With `depends: sim_driver`, runs a test on the simulator.
sim_env = test_env + {'LD_LIBRARY_PATH': meson.current_build_dir()}

# For a program that calls the driver itself: executable(..., kwargs: links_driver). It records no path to the
# simulator, so outside sim_env the same binary runs on the real driver.
links_driver = {'link_args': sim_driver.full_path(), 'link_depends': sim_driver}

subdir('cuda12')
subdir('old')
