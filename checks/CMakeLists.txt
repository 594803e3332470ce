lockstep_library(checks
  SOURCES draft.cpp equal.cpp finding.cpp flags.cpp history.cpp judge.cpp valid.cpp
          oracle/blame.cpp oracle/compare.cpp oracle/oracle.cpp oracle/rules.cpp oracle/scorer.cpp
          probe/probe.cpp probe/record_host.cpp probe/snapshot.cpp
  WITH_CUDA probe/record_gpu.cu
  USES lockstep::base)
