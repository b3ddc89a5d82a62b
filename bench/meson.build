# Add kiln_dep or kiln_internal_dep.
bench_dep = declare_dependency(include_directories: '.', dependencies: dependency('threads'),
  link_with: static_library('bench-report', 'report.c', include_directories: public_include))

foreach folder : ['launch', 'compile', 'store']
  subdir(folder)
endforeach
