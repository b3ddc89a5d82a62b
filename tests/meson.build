fuzzers = {}
foreach folder : ['sim', 'support', 'source', 'compiler', 'store', 'pipeline', 'driver', 'server', 'embed']
  subdir(folder)
endforeach
