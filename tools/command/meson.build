# The work on bundles that only the command does. Tests and benchmarks link it too.
command_files_dep = declare_dependency(dependencies: kiln_internal_dep, include_directories: '.',
  link_with: static_library('command-files', 'bundle_verify.c', 'bundle_writer.c', dependencies: kiln_internal_dep))

kiln_command = executable('kiln', 'arguments.c', 'bundle_command.c', 'compile.c', 'disk_cache.c', 'doctor.c', 'embed.c',
  'fatal.c', 'gpus.c', 'image_listing.c', 'json.c', 'kernel_report.c', 'main.c', 'output.c', 'plan.c',
  dependencies: command_files_dep, install: true)
meson.override_find_program('kiln', kiln_command)
