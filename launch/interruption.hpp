#pragma once

namespace lockstep {

/// From now on SIGTERM, SIGINT and SIGHUP are only noted, and SIGPIPE is ignored: a closed output
/// must not cost the result.
void note_interruptions();

bool was_interrupted();

/// The Error has the exit code of a failure.
void throw_if_interrupted();

}  // namespace lockstep
