#include "launch/embedding.hpp"

#include <filesystem>

namespace lockstep {

Embedding& embedding() {
  static Embedding embedding;
  return embedding;
}

std::vector<std::string> own_command(const std::vector<std::string>& arguments) {
  std::vector<std::string> command = embedding().command;
  if (command.empty()) command.push_back(std::filesystem::read_symlink("/proc/self/exe"));
  command.insert(command.end(), arguments.begin(), arguments.end());
  return command;
}

PluginRequest plugin_request(const RunOptions& options) {
  return {options.drafter, options.drafter_options, embedding().load_class};
}

}  // namespace lockstep
