# The fuzzer, and the libraries that hold parsers, which tell it of each branch that they take.
add_library(lockstep_branches STATIC branches.cpp)
target_link_libraries(lockstep_branches PRIVATE lockstep_flags)
target_compile_options(lockstep_branches PRIVATE -O2 -fno-sanitize=all)
foreach(target lockstep_base lockstep_checks lockstep_rig lockstep_launch)
  target_compile_options(${target} PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-fsanitize-coverage=trace-pc>)
  target_link_libraries(${target} INTERFACE lockstep_branches)
endforeach()

add_executable(fuzz fuzz.cpp)
target_link_libraries(fuzz PRIVATE lockstep::test_support)
