install_headers('../include/kiln.h', '../include/kiln.hpp')

# For a parent project.
meson.override_dependency('kiln', declare_dependency(include_directories: public_include,
  link_with: get_option('default_library') == 'static' ? kiln_static : kiln_shared))

# Both descriptions find the prefix from where they lie, so an install can be moved.
libdir = get_option('libdir')
includedir = run_command('realpath', '-ms', '--relative-to', get_option('prefix') / libdir,
  get_option('prefix') / get_option('includedir'), check: true).stdout().strip()
package = {'version': meson.project_version(), 'includedir_from_libdir': includedir}

configure_file(input: 'kiln.pc.in', output: '@BASENAME@', configuration: package, install_dir: libdir / 'pkgconfig')
foreach template : ['kilnConfig.cmake.in', 'kilnConfigVersion.cmake.in']
  configure_file(input: template, output: '@BASENAME@', configuration: package, install_dir: libdir / 'cmake/kiln')
endforeach
