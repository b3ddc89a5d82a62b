# A rig is what the tests of several folders share. Each kind of run below is the keywords of test().
# tools/test-nvrtc-versions.sh repeats the suites any_nvrtc and any_toolkit with other compilers.
inside_deps = [test_dep, kiln_internal_dep]

# Builds a description, and tells what came of it.
source_rig = declare_dependency(dependencies: inside_deps,
  link_with: static_library('source-rig', 'source/build.c', dependencies: inside_deps))
# Compiles in workers, and watches them.
compiler_rig = declare_dependency(dependencies: inside_deps,
  link_with: static_library('compiler-rig', 'compiler/pch_rig.c', 'compiler/processes.c', 'compiler/rig.c',
    dependencies: inside_deps))
# Holds jobs at gates.
jobs_rig = declare_dependency(dependencies: [inside_deps, cuda_headers],
  link_with: static_library('jobs-rig', 'jobs/rig.c', dependencies: [inside_deps, cuda_headers]))
# Launches, on either driver.
driver_rig = declare_dependency(dependencies: [test_dep, cuda_headers, libdl],
  link_with: static_library('driver-rig', 'driver/elsewhere.c', 'driver/kernels.c', 'driver/nvcc.c', 'driver/rig.c',
    'driver/tables.c', dependencies: [test_dep, cuda_headers], include_directories: public_include))

# For executable(): a program of the public API that launches, and one in which any call can be made to fail.
launching = links_driver + {'dependencies': [driver_rig, kiln_dep]}
wraps = [sim_driver.full_path()]
foreach call : ['access', 'aligned_alloc', 'calloc', 'fchmod', 'fdopendir', 'free', 'fstat64', 'fstatat64',
  'ftruncate64', 'futimens', 'getcwd', 'lstat64', 'malloc', 'memfd_create', 'mkdir', 'mkdirat', 'mmap64', 'open64',
  'openat64', 'posix_spawn', 'pread64', 'pthread_create', 'pthread_mutex_lock', 'read', 'readdir64', 'realloc',
  'realpath', 'recv', 'recvmsg', 'renameat', 'send', 'sendmsg', 'socketpair', 'stat64', 'strdup', 'strndup', 'unlinkat',
  'utimensat', 'write']
  wraps += '-Wl,--wrap=' + call
endforeach
with_faults = {'link_args': wraps, 'link_depends': sim_driver, 'sources': files('driver/faults.c'),
  'dependencies': [driver_rig, kiln_internal_dep]}

no_driver = {'env': test_env, 'depends': [kiln_worker, kiln_command], 'timeout': 600}
simulated = {'env': sim_env, 'depends': [kiln_worker, kiln_shared, sim_driver], 'timeout': 600}
simulated_12 = {'env': cuda12_sim_env, 'depends': [kiln_worker, cuda12_sim_driver], 'timeout': 600}
