# lockstep_add_test(NAME name DRAFTER target [SKIP_IF_UNSUPPORTED] [ARGS option...])
#
# Adds a CTest test that checks a drafter on two ranks, with its run in lockstep-runs/NAME of the
# current build folder. ARGS go to `lockstep check`. A machine that can't run it fails the test,
# or with SKIP_IF_UNSUPPORTED skips it.
function(lockstep_add_test)
  cmake_parse_arguments(PARSE_ARGV 0 arg SKIP_IF_UNSUPPORTED "NAME;DRAFTER" ARGS)
  if(NOT arg_NAME OR NOT TARGET "${arg_DRAFTER}" OR arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR
      "Usage: lockstep_add_test(NAME name DRAFTER target [SKIP_IF_UNSUPPORTED] [ARGS option...])")
  endif()
  get_target_property(type ${arg_DRAFTER} TYPE)
  if(NOT type MATCHES "^(MODULE|SHARED)_LIBRARY$")
    message(FATAL_ERROR "The drafter ${arg_DRAFTER} must be a MODULE or SHARED library")
  endif()

  add_test(NAME ${arg_NAME}
           COMMAND $<TARGET_FILE:lockstep::lockstep> check --drafter $<TARGET_FILE:${arg_DRAFTER}>
                   --out ${CMAKE_CURRENT_BINARY_DIR}/lockstep-runs/${arg_NAME} ${arg_ARGS})
  # A GPU has room for one pair at a time.
  set_tests_properties(${arg_NAME} PROPERTIES PROCESSORS 2 RESOURCE_LOCK gpu)
  if(arg_SKIP_IF_UNSUPPORTED)
    set_tests_properties(${arg_NAME} PROPERTIES SKIP_RETURN_CODE 3)
  endif()
endfunction()
