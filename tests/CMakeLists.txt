find_package(GTest REQUIRED)
include(GoogleTest)

lockstep_library(test_support
  SOURCES support/cases.cpp support/files.cpp support/local_pair.cpp support/process.cpp
  USES lockstep::launch GTest::gtest)
target_compile_definitions(lockstep_test_support PUBLIC
  LOCKSTEP_SOURCE_DIR="${PROJECT_SOURCE_DIR}" LOCKSTEP_BIN_DIR="${CMAKE_RUNTIME_OUTPUT_DIRECTORY}")
# Optimising the tests' own code would take longer than it saves.
target_compile_options(lockstep_test_support PUBLIC $<$<COMPILE_LANGUAGE:CXX>:-O0>)

add_executable(buggy_lockstep support/buggy_lockstep.cpp)
target_link_libraries(buggy_lockstep PRIVATE lockstep::launch)

# lockstep_tests(NAME SOURCE...) adds a GoogleTest program, whose tests have NAME as their label.
function(lockstep_tests name)
  add_executable(${name}_tests ${ARGN})
  target_link_libraries(${name}_tests PRIVATE lockstep::test_support GTest::gtest_main)
  gtest_discover_tests(${name}_tests DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES
                       PROPERTIES LABELS ${name} TIMEOUT 900)
endfunction()

# Two real ranks under mpirun.
lockstep_tests(pair
  launch/check_test.cpp launch/failure_test.cpp launch/refusal_test.cpp launch/supervisor_test.cpp)
add_dependencies(pair_tests lockstep buggy_lockstep)

if(LOCKSTEP_HAS_CUDA)
  lockstep_tests(gpu kernels/cuda_selector_test.cpp)
  target_link_libraries(gpu_tests PRIVATE lockstep::yardsticks)
  add_executable(selector_bench bench/selector_bench.cpp)
  target_link_libraries(selector_bench PRIVATE lockstep::launch lockstep::yardsticks)
endif()
