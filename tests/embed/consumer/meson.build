project('consumer', 'c')
executable('consumer', 'main.c', dependencies: dependency('kiln'), install: true)
