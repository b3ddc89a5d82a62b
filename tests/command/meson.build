test('command', find_program('command.py'), args: [kiln_command, sim_driver], kwargs: no_driver, suite: 'command')
