# Each folder adds its sources, and what they need, to these.
lib_sources = []
lib_args = []
libdl = cc.find_library('dl', required: false)
lib_deps = [dependency('threads'), libdl]
lib_include = [public_include, include_directories('.')]

foreach folder : ['base', 'cuda', 'image', 'text', 'options', 'source', 'stdlib', 'nvcc', 'headers', 'compile', 'store',
    'workers', 'pch', 'jobs', 'context', 'cache', 'run', 'tune']
  subdir(folder)
endforeach

# With its internal names visible, for the tools and the tests. Under LTO, objcopy below could not hide them.
kiln_internal = static_library('kiln-internal', lib_sources, c_args: [lib_args, '-fno-lto'], dependencies: lib_deps,
  include_directories: lib_include, gnu_symbol_visibility: 'hidden', pic: true)
kiln_internal_dep = declare_dependency(link_with: kiln_internal, dependencies: lib_deps,
  include_directories: lib_include)

kiln_shared = shared_library('kiln', link_whole: kiln_internal, dependencies: lib_deps,
  version: meson.project_version(), soversion: 0, install: true)

# An archive ignores visibility, so merge the objects into one and make the internal names local to it.
merged = custom_target('kiln-merged', input: kiln_internal, output: 'kiln-merged.o',
  command: [find_program('ld'), '-r', '--whole-archive', '@INPUT@', '-o', '@OUTPUT@'])
localized = custom_target('kiln-localized', input: merged, output: 'kiln-localized.o',
  command: [find_program('objcopy'), '--localize-hidden', '@INPUT@', '@OUTPUT@'])
# The public names are then hidden, so that a library which links the archive does not export them.
hider = static_library('kiln-hider', custom_target('kiln-hide', input: '../include/kiln.h', output: 'hide.c',
  command: [find_program('hide.sh'), '@INPUT@'], capture: true), c_args: '-fno-lto', pic: true)
sealed = custom_target('kiln-sealed', input: [localized, hider], output: 'kiln.o',
  command: [find_program('ld'), '-r', '--whole-archive', '@INPUT@', '-o', '@OUTPUT@'])
kiln_static = static_library('kiln', sealed, dependencies: lib_deps, pic: true, install: true)
