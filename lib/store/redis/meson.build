lib_sources += files('url.c')

# Only their headers are used here. Each library is loaded at first need, so a host that has no server need not have it.
hiredis = dependency('hiredis', version: '>=0.14', required: get_option('redis'))
openssl = dependency('libssl', version: '>=1.1.1', required: get_option('redis'))
with_redis = hiredis.found() and openssl.found()
if with_redis
  lib_sources += files('client.c', 'remote.c', 'tls.c')
  foreach library : [hiredis, openssl]
    lib_deps += library.partial_dependency(compile_args: true, includes: true).as_system()
  endforeach
  lib_args += '-DHIREDIS_DIRECTORY="@0@"'.format(hiredis.get_variable(pkgconfig: 'libdir', default_value: '/usr/lib'))
else
  lib_sources += files('remote_absent.c')
endif
