/* Uses the recorder and the timer, and makes a probe, with the ABI version of its argument. */

#include <lockstep/events.h>
#include <lockstep/probe.h>
#include <lockstep/timer.h>
#include <stdio.h>
#include <stdlib.h>

static int refused(const char* who, lockstep_error error) {
  if (error != NULL) printf("%s: %s\n", who, error);
  return error != NULL;
}

int main(int argc, char** argv) {
  const uint32_t version = argc > 1 ? (uint32_t)atoi(argv[1]) : LOCKSTEP_ABI_VERSION;
  const lockstep_events_options recording = {version, "decode", 1, "run", "old", 0, -1, 0};
  const lockstep_timer_options timing = {version, 1, -1, "profile.marker", "run", 0};
  const lockstep_probe_options probing = {version, 1, -1, 0, 0, NULL, 0};
  lockstep_timer* timer = NULL;
  lockstep_probe* probe = NULL;
  int failures = refused("events", lockstep_events_start(&recording));
  failures += refused("timer", lockstep_timer_create(&timing, &timer));
  failures += refused("probe", lockstep_probe_create(&probing, &probe));
  if (failures > 0) return 2;

  const char* const requests[] = {"a", "b", "c"};
  const lockstep_field fields[] = {{"rows", LOCKSTEP_FIELD_INTEGER, 3, 0, NULL},
                                   {"share", LOCKSTEP_FIELD_REAL, 0, 0.5, NULL},
                                   {"model", LOCKSTEP_FIELD_TEXT, 0, 0, "small"}};
  const lockstep_event round = {"round", "a", fields, 3, LOCKSTEP_MARK_BEGIN, NULL, 0, 0};
  const lockstep_phase phase = lockstep_events_begin(&round);
  failures +=
      refused("begin", lockstep_timer_begin(timer, LOCKSTEP_ROUND_DECODE, requests, 3, NULL));
  failures += refused("finish", lockstep_timer_finish(timer, 0));
  lockstep_events_end(&round, phase);

  lockstep_probe_destroy(probe);
  lockstep_timer_destroy(timer);
  return failures > 0 || lockstep_events_stop("old") != 1;
}
