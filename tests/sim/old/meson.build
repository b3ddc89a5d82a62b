# The same simulator as a CUDA 12.0 driver, which lacks the newer calls.
old_sim_driver = shared_library('cuda', sim_sources, c_args: '-DSIM_VERSION=12000', kwargs: sim_options)
old_sim_env = test_env + {'LD_LIBRARY_PATH': meson.current_build_dir()}
