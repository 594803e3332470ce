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

set(folders base checks include kernels launch ranks rig)
set(extensions .c .h .cpp .hpp .cu .cuh)

unset(ENV{SOURCE_DATE_EPOCH})
set(newest 0)
foreach(folder IN LISTS folders)
  list(TRANSFORM extensions PREPEND ${SOURCE}/${folder}/* OUTPUT_VARIABLE patterns)
  file(GLOB_RECURSE files ${patterns})
  foreach(file IN LISTS files)
    file(TIMESTAMP ${file} changed "%s" UTC)
    if(changed GREATER newest)
      set(newest ${changed})
    endif()
  endforeach()
endforeach()

list(JOIN folders [[", "]] folders)
list(JOIN extensions [[", "]] extensions)
file(CONFIGURE OUTPUT ${OUTPUT} @ONLY CONTENT [=[
#include "rig/bench/build_info.hpp"

#include <array>

const lockstep::BuildInfo& lockstep::build_info() {
  static constexpr auto kFolders = std::to_array<std::string_view>({"@folders@"});
  static constexpr auto kExtensions = std::to_array<std::string_view>({"@extensions@"});
  static const BuildInfo info{"@revision@", @dirty@, R"(@OPTIONS@)", R"(@SOURCE@)", @newest@,
                              kFolders, kExtensions};
  return info;
}
]=])
