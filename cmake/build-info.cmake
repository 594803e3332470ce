# A script, run at every build: writes OUTPUT for rig/bench/build_info.hpp, if it has changed.

set(revision unknown)
set(dirty false)
if(EXISTS ${SOURCE}/.git)
  execute_process(COMMAND git rev-parse HEAD WORKING_DIRECTORY ${SOURCE} RESULT_VARIABLE failed
                  OUTPUT_VARIABLE head OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  execute_process(COMMAND git --no-optional-locks status --porcelain --untracked-files=no
                  WORKING_DIRECTORY ${SOURCE} OUTPUT_VARIABLE changes ERROR_QUIET)
  if(NOT failed)
    set(revision ${head})
  endif()
  if(changes)
    set(dirty true)
  endif()
endif()

# rig/bench/fitness.cpp looks at the same files.
unset(ENV{SOURCE_DATE_EPOCH})
set(newest 0)
foreach(folder base checks include kernels launch ranks rig)
  file(GLOB_RECURSE files ${SOURCE}/${folder}/*)
  list(FILTER files INCLUDE REGEX "[.](c|h|cpp|hpp|cu|cuh)$")
  foreach(file IN LISTS files)
    file(TIMESTAMP ${file} changed "%s" UTC)
    if(changed GREATER newest)
      set(newest ${changed})
    endif()
  endforeach()
endforeach()

file(CONFIGURE OUTPUT ${OUTPUT} @ONLY CONTENT [=[
#include "rig/bench/build_info.hpp"

const lockstep::BuildInfo& lockstep::build_info() {
  static const BuildInfo info{"@revision@", @dirty@, R"(@OPTIONS@)", R"(@SOURCE@)", @newest@};
  return info;
}
]=])
