install_headers('../include/kiln.h', '../include/kiln.hpp', '../include/kiln_jit.hpp')

# Both descriptions name files by the way from libdir, so an install can be moved.
prefix = get_option('prefix')
libdir = get_option('libdir')
package = {'version': meson.project_version()}
foreach name, path : {'includedir': get_option('includedir'), 'worker': worker_directory / 'kiln-worker',
    'command': get_option('bindir') / 'kiln'}
  relative = run_command('realpath', '-ms', '--relative-to', prefix / libdir, prefix / path, check: true)
  package += {name + '_from_libdir': relative.stdout().strip()}
endforeach

configure_file(input: 'kiln.pc.in', output: '@BASENAME@', configuration: package, install_dir: libdir / 'pkgconfig')
foreach template : ['kilnConfig.cmake.in', 'kilnConfigVersion.cmake.in']
  configure_file(input: template, output: '@BASENAME@', configuration: package, install_dir: libdir / 'cmake/kiln')
endforeach
install_data('kilnTargets.cmake', install_dir: libdir / 'cmake/kiln')
