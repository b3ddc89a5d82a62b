# Each folder adds its sources, and what they need, to these.
lib_sources = []
lib_args = []
lib_deps = [dependency('threads'), cc.find_library('dl', required: false)]
lib_include = [public_include, include_directories('.')]

foreach folder : ['base', 'cuda', 'source', 'image', 'compiler', 'store', 'pipeline', 'context']
  subdir(folder)
endforeach

# With its internal names visible, for the tools and the tests.
kiln_internal = static_library('kiln-internal', lib_sources, c_args: lib_args, dependencies: lib_deps,
  include_directories: lib_include, gnu_symbol_visibility: 'hidden', pic: true)
kiln_internal_dep = declare_dependency(link_with: kiln_internal, dependencies: lib_deps,
  include_directories: lib_include)

kiln_shared = shared_library('kiln', link_whole: kiln_internal, dependencies: lib_deps,
  version: meson.project_version(), soversion: 0, install: true)
kiln_dep = declare_dependency(link_with: kiln_shared, include_directories: public_include)
