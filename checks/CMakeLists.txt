lockstep_library(checks
  SOURCES
          draft.cpp drain_log.cpp equal.cpp finding.cpp flags.cpp history.cpp
          json.cpp judge.cpp promise.cpp oracle/valid.cpp variety.cpp
          diff/diff.cpp diff/difference.cpp diff/dump.cpp diff/file_names.cpp diff/roles.cpp
          diff/step.cpp
          lossless/draw_counts.cpp lossless/draw_test.cpp lossless/evidence.cpp
          lossless/overlap.cpp lossless/ranking.cpp lossless/sampling.cpp
          lossless/suspect_row.cpp lossless/suspects.cpp
          lossless/target_row.cpp lossless/token_file.cpp lossless/token_judge.cpp
          oracle/compare.cpp oracle/draws.cpp oracle/lenient.cpp
          oracle/oracle.cpp oracle/rules.cpp oracle/scorer.cpp
          probe/probe.cpp probe/snapshot.cpp probe/watch.cpp
          live/change_log.cpp
          live/record_aligner.cpp live/context_spec.cpp live/excerpt.cpp live/kept_inputs.cpp
          live/live_probe.cpp live/peers.cpp live/probe_report.cpp live/ring_folder.cpp
          live/ring_file.cpp live/ring_image.cpp live/site_host.cpp
          taps/agreement.cpp taps/digest_file.cpp taps/digest_key.cpp taps/finite.cpp
          taps/kept_tensors.cpp taps/step.cpp taps/step_judge.cpp taps/step_map.cpp
          taps/step_reader.cpp taps/tap_folder.cpp taps/tap_group.cpp taps/tap_writer.cpp
          timing/round_timer.cpp
  WITH_CUDA live/site_gpu.cpp oracle/support_prover_gpu.cu probe/record_gpu.cu
            taps/graph_overlap.cpp taps/taps_gpu.cu
  WITHOUT_CUDA no_cuda.cpp
  USES lockstep::base)

# An engine's probe has no use for it.
set_source_files_properties(oracle/support_prover_gpu.cu PROPERTIES SKIP_UNITY_BUILD_INCLUSION TRUE)

lockstep_shared_library(probe lockstep "live/c_api.cpp;taps/c_api.cpp;timing/c_api.cpp"
                        lockstep::checks)
set_target_properties(lockstep_probe PROPERTIES SOVERSION 1)
target_link_libraries(lockstep_probe INTERFACE lockstep::drafter)
