subdir('worker')
subdir('command')
