#pragma once

#include <cupti.h>

namespace lockstep {

/// The functions of CUPTI that Lockstep needs. They are looked up at run time, so that the binary
/// starts where CUPTI is missing.
struct CuptiLibrary {
  /// Throws MachineError. Call it after a drafter has loaded, since PyTorch brings a CUPTI of its
  /// own, which it needs and this then shares.
  static const CuptiLibrary& load();

  /// Throws MachineError unless the result is success.
  void require(CUptiResult result, const char* call) const;

  decltype(&cuptiGetResultString) result_string;
  decltype(&cuptiSubscribe) subscribe;
  decltype(&cuptiUnsubscribe) unsubscribe;
  decltype(&cuptiEnableCallback) enable_callback;
  decltype(&cuptiGetCallbackName) callback_name;
  decltype(&cuptiGetTimestamp) timestamp;
  decltype(&cuptiActivityRegisterCallbacks) register_buffers;
  decltype(&cuptiActivityEnable) enable_activity;
  decltype(&cuptiActivityDisable) disable_activity;
  decltype(&cuptiActivityFlushAll) flush_all;
  decltype(&cuptiActivityGetNextRecord) next_record;
  decltype(&cuptiActivityGetNumDroppedRecords) dropped_records;
};

}  // namespace lockstep
