executable('bench-store', 'store.c', redis_server_source, c_args: '-DHAVE_REDIS=@0@'.format(with_redis.to_int()),
  dependencies: [bench_dep, command_files_dep])
