lib_sources += files('capacity.c', 'channel.c', 'messages.c', 'pool.c', 'server.c')

worker_directory = get_option('libexecdir') / 'kiln'
below_build_root = '.' + meson.project_build_root().split(meson.global_build_root())[-1]
lib_args += [
  '-DWORKER_IN_PREFIX="@0@"'.format(worker_directory / 'kiln-worker'),
  '-DWORKER_IN_BUILD="@0@"'.format(below_build_root / 'tools/worker/kiln-worker'),
  '-DWORKER_INSTALLED="@0@"'.format(get_option('prefix') / worker_directory / 'kiln-worker'),
]
