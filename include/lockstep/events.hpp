// lockstep/events.h for C++17: scopes, and metadata as a list. It copies no string, so those given
// to a scope must outlive it.

#pragma once

#include <exception>
#include <initializer_list>
#include <string>
#include <type_traits>

#include "lockstep/events.h"

namespace lockstep::events {

struct Field : lockstep_field {
  template <class Integer, std::enable_if_t<std::is_integral_v<Integer>, int> = 0>
  Field(const char* key, Integer value)
      : lockstep_field{key, LOCKSTEP_FIELD_INTEGER, static_cast<int64_t>(value), 0, nullptr} {}
  Field(const char* key, double value)
      : lockstep_field{key, LOCKSTEP_FIELD_REAL, 0, value, nullptr} {}
  Field(const char* key, const char* text, lockstep_field_kind as = LOCKSTEP_FIELD_TEXT)
      : lockstep_field{key, as, 0, 0, text} {}
  Field(const char* key, const std::string& text, lockstep_field_kind as = LOCKSTEP_FIELD_TEXT)
      : Field(key, text.c_str(), as) {}
  /// `device` is a CUDA ordinal, or -1 for the host.
  Field(const char* key, const lockstep_tensor& tensor, int device)
      : lockstep_field{key, LOCKSTEP_FIELD_TENSOR, device, 0, &tensor} {}
};
static_assert(sizeof(Field) == sizeof(lockstep_field));

using Fields = std::initializer_list<Field>;

/// It refers to its arguments.
inline lockstep_event make_event(const char* name, const char* request_id, Fields fields,
                                 lockstep_mark mark = LOCKSTEP_MARK_INSTANT) noexcept {
  return {name, request_id, fields.begin(), static_cast<int32_t>(fields.size()), mark, nullptr,
          0,    0};
}

inline void emit(const char* name, const char* request_id, Fields fields = {},
                 lockstep_mark mark = LOCKSTEP_MARK_INSTANT) noexcept {
  const lockstep_event event = make_event(name, request_id, fields, mark);
  lockstep_events_emit(&event);
}

/// What has already happened, by the caller's own timestamps.
inline void emit_span(const char* name, const char* request_id, int64_t begin_ns, int64_t end_ns,
                      Fields fields = {}) noexcept {
  lockstep_event event = make_event(name, request_id, fields, LOCKSTEP_MARK_SPAN);
  event.time_ns = begin_ns;
  event.elapsed_ns = end_ns - begin_ns;
  lockstep_events_emit(&event);
}

/// The stage of this thread's events, while it lives.
class Stage {
 public:
  explicit Stage(const char* name) noexcept : outer_(lockstep_events_bind_stage(name)) {}
  Stage(const Stage&) = delete;
  Stage& operator=(const Stage&) = delete;
  ~Stage() { lockstep_events_bind_stage(outer_); }

 private:
  const char* outer_;
};

/// A BEGIN now and an END at the end of its scope, or a FAIL if an exception ends that.
class Phase {
 public:
  Phase(const char* name, const char* request_id, Fields fields = {}) noexcept
      : end_(make_event(name, request_id, {})) {
    const lockstep_event event = make_event(name, request_id, fields);
    phase_ = lockstep_events_begin(&event);
  }
  Phase(const Phase&) = delete;
  Phase& operator=(const Phase&) = delete;
  ~Phase() {
    if (std::uncaught_exceptions() > exceptions_) fail();
    lockstep_events_end(&end_, phase_);
  }

  /// It will end with a FAIL.
  void fail() noexcept { end_.mark = LOCKSTEP_MARK_FAIL; }

 private:
  lockstep_event end_;
  lockstep_phase phase_{};
  int exceptions_ = std::uncaught_exceptions();
};

}  // namespace lockstep::events
