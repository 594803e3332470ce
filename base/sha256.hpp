#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <span>
#include <string>

struct evp_md_ctx_st;

namespace lockstep {

/// A running SHA-256 digest.
class Sha256 {
 public:
  Sha256();

  void add(std::span<const std::byte> bytes);
  /// 64 hexadecimal digits. The digest then starts anew.
  std::string finish();

 private:
  void start();

  std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> context_;
};

/// Throws UsageError if it can't be read.
std::string sha256_of_file(const std::filesystem::path& path);

}  // namespace lockstep
