set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CUDA_STANDARD 20)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

# The installed headers, which are all that a drafter needs.
add_library(lockstep_drafter INTERFACE)
add_library(lockstep::drafter ALIAS lockstep_drafter)
set_target_properties(lockstep_drafter PROPERTIES EXPORT_NAME drafter)
target_include_directories(lockstep_drafter INTERFACE
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)

# The flags of every target. The contract rounds each operation on its own, so neither compiler
# may fuse a multiplication with an addition.
add_library(lockstep_flags INTERFACE)
target_include_directories(lockstep_flags INTERFACE ${PROJECT_SOURCE_DIR})
target_link_libraries(lockstep_flags INTERFACE lockstep::drafter)
set(cxx_flags -ffp-contract=off -fno-semantic-interposition
    -Wall -Wextra -Wpedantic -Wshadow -Wno-missing-field-initializers)
set(cuda_flags -fmad=false --expt-relaxed-constexpr
    -Xcompiler=-ffp-contract=off,-Wall,-Wextra,-Wno-missing-field-initializers)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  list(APPEND cxx_flags -Wno-restrict) # GCC 12 sees an overlap in std::string that is not there.
endif()
if(LOCKSTEP_WERROR)
  list(APPEND cxx_flags -Werror)
  list(APPEND cuda_flags -Werror=all-warnings -Xcompiler=-Werror)
endif()
target_compile_options(lockstep_flags INTERFACE
  "$<$<COMPILE_LANGUAGE:CXX>:${cxx_flags}>" "$<$<COMPILE_LANGUAGE:CUDA>:${cuda_flags}>")

list(TRANSFORM CUDAToolkit_INCLUDE_DIRS PREPEND -isystem OUTPUT_VARIABLE cuda_includes)

# lockstep_library(NAME [SOURCES ...] [WITH_CUDA ...] [WITHOUT_CUDA ...] [USES ...])
# adds the library lockstep::NAME.
function(lockstep_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;WITH_CUDA;WITHOUT_CUDA;USES")
  set(target lockstep_${name})
  add_library(${target} STATIC ${arg_SOURCES})
  add_library(lockstep::${name} ALIAS ${target})
  target_link_libraries(${target} PUBLIC lockstep_flags ${arg_USES})
  if(LOCKSTEP_HAS_CUDA)
    target_sources(${target} PRIVATE ${arg_WITH_CUDA})
    target_link_libraries(${target} INTERFACE $<LINK_ONLY:CUDA::cudart_static>)
    # No other file can then come to need the toolkit.
    set_source_files_properties(${arg_WITH_CUDA} PROPERTIES
      COMPILE_OPTIONS "$<$<COMPILE_LANGUAGE:CXX>:${cuda_includes}>")
  else()
    target_sources(${target} PRIVATE ${arg_WITHOUT_CUDA})
    set_source_files_properties(${arg_WITHOUT_CUDA} PROPERTIES SKIP_UNITY_BUILD_INCLUSION TRUE)
  endif()
endfunction()

# lockstep_join_with_cuda(TARGET SOURCE...) adds C++ files that need the toolkit, if there is one.
# Unlike WITH_CUDA it lets a unity build join them with the rest, which suits a small library.
function(lockstep_join_with_cuda target)
  if(LOCKSTEP_HAS_CUDA)
    target_sources(${target} PRIVATE ${ARGN})
    target_compile_options(${target} PRIVATE ${cuda_includes})
  endif()
endfunction()

# lockstep_shared_library(NAME FILE SOURCES USES) adds lockstep::NAME as libFILE.so. It shows only
# its C functions, so its CUDA runtime and its C++ can't clash with an engine's.
function(lockstep_shared_library name file sources uses)
  set(target lockstep_${name})
  add_library(${target} SHARED ${sources})
  add_library(lockstep::${name} ALIAS ${target})
  target_link_libraries(${target} PRIVATE ${uses})
  target_link_options(${target} PRIVATE LINKER:--as-needed LINKER:--no-undefined
                      LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map)
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${file} EXPORT_NAME ${name})
endfunction()
