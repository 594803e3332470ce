lockstep_library(launch
  SOURCES check.cpp command_line.cpp config_file.cpp console.cpp flat_toml.cpp mpirun.cpp
          option_table.cpp process.cpp program.cpp session.cpp
          mps/guardian.cpp mps/private_mps.cpp
          supervisor/peer_line.cpp supervisor/rank_process.cpp supervisor/run_folder.cpp
          supervisor/supervisor.cpp supervisor/watchdog.cpp
  USES lockstep::rig CLI11::CLI11)
set_source_files_properties(command_line.cpp PROPERTIES
  COMPILE_DEFINITIONS LOCKSTEP_VERSION="${PROJECT_VERSION}")

add_executable(lockstep main.cpp)
target_link_libraries(lockstep PRIVATE lockstep::launch)
