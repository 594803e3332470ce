#include "launch/program.hpp"

int main(int argc, char** argv) { return lockstep::run_lockstep(argc, argv); }
