#include "launch/check.hpp"
#include "launch/program.hpp"
#include "ranks/selector_drafter.hpp"

int main(int argc, char** argv) {
  return lockstep::run_program(argc, argv, [](const lockstep::Session& session) {
    lockstep::run_check(session, lockstep::selector_drafters());
  });
}
