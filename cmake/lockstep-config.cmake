# find_package(lockstep) gives:
#   lockstep::drafter    the header for a drafter
#   lockstep::probe      the library for an engine
#   lockstep::selector   the selector alone, for an engine
#   lockstep::lockstep   the program
#   lockstep_add_test()
include(${CMAKE_CURRENT_LIST_DIR}/lockstep-targets.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/lockstep-add-test.cmake)
