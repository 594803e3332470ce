include(timeline/sources.cmake)
lockstep_library(rig
  SOURCES agreement.cpp check_run.cpp coverage.cpp links.cpp placement.cpp
          bundle/bundle.cpp bundle/cuts.cpp bundle/engine_bundle.cpp bundle/inputs_writer.cpp
          bundle/round_state.cpp
          faults/fault.cpp faults/fault_table.cpp faults/faulty_drafter.cpp faults/faulty_inputs.cpp
          faults/saboteur.cpp
          gate/baseline.cpp gate/comparison.cpp gate/signer.cpp
          report/junit.cpp report/result.cpp report/result_json.cpp report/saved_outputs.cpp
          report/summary.cpp report/text.cpp
          rounds/case_run.cpp rounds/feed.cpp rounds/feed_host.cpp rounds/instruments.cpp
          rounds/kernel_events.cpp rounds/noise_job.cpp rounds/variant.cpp
          workloads/input_file.cpp workloads/matrix.cpp workloads/supported.cpp
          workloads/synthetic.cpp workloads/workload.cpp
          ${timeline_sources}
  WITH_CUDA faults/loud_calls.cpp rounds/feed_gpu.cu
  WITHOUT_CUDA no_cuda.cpp
  USES lockstep::ranks)
target_compile_definitions(lockstep_rig PUBLIC LOCKSTEP_VERSION="${PROJECT_VERSION}")
