set(build_info ${CMAKE_CURRENT_BINARY_DIR}/build_info.cpp)
string(JOIN "," architectures ${CMAKE_CUDA_ARCHITECTURES})
string(JOIN " " build_options ${CMAKE_BUILD_TYPE} ${CMAKE_CXX_COMPILER_ID}
       ${CMAKE_CXX_COMPILER_VERSION} ${CMAKE_CXX_FLAGS} ${CMAKE_CUDA_COMPILER_ID}
       ${CMAKE_CUDA_COMPILER_VERSION} ${CMAKE_CUDA_FLAGS} ${architectures})
add_custom_target(lockstep_build_info BYPRODUCTS ${build_info} VERBATIM
  COMMAND ${CMAKE_COMMAND} -DSOURCE=${PROJECT_SOURCE_DIR} -DOUTPUT=${build_info}
          "-DOPTIONS=${build_options}" -P ${PROJECT_SOURCE_DIR}/cmake/build-info.cmake)
set_source_files_properties(${build_info} PROPERTIES SKIP_UNITY_BUILD_INCLUSION TRUE)

lockstep_library(rig
  SOURCES agreement.cpp check_run.cpp coverage.cpp gpu_allotment.cpp links.cpp placement.cpp
          share.cpp
          bundle/bundle.cpp bundle/cuts.cpp bundle/engine_bundle.cpp bundle/inputs_writer.cpp
          bundle/round_state.cpp
          faults/fault.cpp faults/fault_table.cpp faults/faulty_drafter.cpp faults/faulty_inputs.cpp
          faults/saboteur.cpp
          gate/baseline.cpp gate/comparison.cpp gate/signer.cpp
          report/junit.cpp report/merge.cpp report/result.cpp report/result_json.cpp
          report/saved_outputs.cpp report/summary.cpp report/text.cpp
          rounds/case_run.cpp rounds/feed.cpp rounds/feed_host.cpp rounds/instruments.cpp
          rounds/kernel_events.cpp rounds/noise_job.cpp rounds/referee.cpp rounds/variant.cpp
          workloads/input_file.cpp workloads/matrix.cpp workloads/supported.cpp
          workloads/synthetic.cpp workloads/workload.cpp
          timeline/chart.cpp timeline/event_log.cpp timeline/event_reader.cpp timeline/focus.cpp
          timeline/json_line.cpp timeline/kernel_overlap.cpp timeline/markup.cpp
          timeline/one_clock.cpp timeline/page.cpp timeline/pairing.cpp timeline/plots.cpp
          timeline/result_markup.cpp timeline/round_join.cpp timeline/run_report.cpp
          timeline/spread.cpp timeline/tables.cpp timeline/terminal.cpp timeline/throughput.cpp
          timeline/timeline.cpp timeline/trace_file.cpp timeline/wording.cpp
          bench/bench_files.cpp bench/carousel.cpp bench/contestant.cpp bench/csv_reader.cpp
          bench/fitness.cpp bench/ladder.cpp bench/measurement.cpp bench/soak.cpp
          bench/speed_change.cpp bench/step.cpp
          ${build_info}
  WITH_CUDA faults/loud_calls.cpp rounds/feed_gpu.cu rounds/made_up_gpu.cu
  WITHOUT_CUDA no_cuda.cpp
  USES lockstep::ranks)
target_compile_definitions(lockstep_rig PUBLIC LOCKSTEP_VERSION="${PROJECT_VERSION}")
add_dependencies(lockstep_rig lockstep_build_info)
