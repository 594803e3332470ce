#include "base/escape.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace lockstep {
namespace {

/// The bytes of the character that the text begins with, which is not ASCII. It is 0 for what is
/// not UTF-8, for a control character, and for the two that XML forbids.
std::size_t wide_character_bytes(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  const std::size_t bytes = lead >= 0xF0 ? 4 : lead >= 0xE0 ? 3 : 2;
  if (lead < 0xC2 || lead > 0xF4 || text.size() < bytes) return 0;
  unsigned code = lead & (0x7FU >> bytes);
  for (const char letter : text.substr(1, bytes - 1)) {
    if ((letter & 0xC0) != 0x80) return 0;
    code = code << 6 | (letter & 0x3F);
  }
  const unsigned least = bytes == 4 ? 0x10000 : bytes == 3 ? 0x800 : 0xA0;
  const bool is_reserved = (code >= 0xD800 && code < 0xE000) || code == 0xFFFE || code == 0xFFFF;
  return code < least || code > 0x10FFFF || is_reserved ? 0 : bytes;
}

bool continues_character(char letter) { return (letter & 0xC0) == 0x80; }

/// `append_ascii` decides about the ASCII letters.
void append_escaped(std::string& out, std::string_view text, const auto& append_ascii) {
  for (std::size_t at = 0; at < text.size();) {
    if (static_cast<unsigned char>(text[at]) < 0x80) {
      append_ascii(text[at++]);
      continue;
    }
    const std::size_t bytes = wide_character_bytes(text.substr(at));
    out += bytes == 0 ? "\xEF\xBF\xBD" : text.substr(at, bytes);
    at += std::max<std::size_t>(bytes, 1);
  }
}

bool is_control(char letter) { return letter < ' ' || letter == '\x7F'; }

bool is_among(char letter, std::string_view letters) {
  return letters.find(letter) != std::string_view::npos;
}

}  // namespace

void append_json_string(std::string& out, std::string_view text) {
  const auto is_plain = [](unsigned char letter) {
    return letter >= ' ' && letter < 0x7F && letter != '"' && letter != '\\';
  };
  out += '"';
  if (std::ranges::all_of(text, is_plain)) {
    out += text;
  } else {
    append_escaped(out, text, [&](char letter) {
      out += is_plain(letter) ? std::string(1, letter) : fmt::format("\\u{:04x}", int{letter});
    });
  }
  out += '"';
}

std::string escape_markup(std::string_view text) {
  std::string out;
  append_escaped(out, text, [&out](char letter) {
    if (is_among(letter, "<>&\"\n\t")) {
      out += fmt::format("&#{};", int{letter});
    } else {
      out += is_control(letter) ? '?' : letter;  // XML has no way at all to write those.
    }
  });
  return out;
}

std::string escape_markdown(std::string_view text) {
  std::string out;
  append_escaped(out, text, [&out](char letter) {
    if (is_among(letter, "\\`*_[]<>|&~$:@")) out += '\\';
    out += is_control(letter) ? ' ' : letter;
  });
  return out;
}

std::string escape_csv(std::string_view text) {
  std::string out = !text.empty() && is_among(text[0], "=+-@") ? "'" : "";
  append_escaped(out, text, [&out](char letter) {
    out.append(letter == '"' ? 2 : 1, is_control(letter) ? '?' : letter);
  });
  return out.find_first_of(",;\"") == std::string::npos ? out : '"' + out + '"';
}

std::string escape_terminal(std::string_view text) {
  std::string out;
  append_escaped(out, text, [&out](char letter) { out += is_control(letter) ? '?' : letter; });
  return out;
}

std::string escape_lines(std::string_view text) {
  std::string out;
  append_escaped(out, text, [&out](char letter) {
    out += letter == '\n' ? "\n  | "
                          : std::string(1, is_control(letter) && letter != '\t' ? '?' : letter);
  });
  return out;
}

std::string clipped(std::string_view text, std::size_t most_bytes) {
  if (text.size() <= most_bytes) return std::string(text);
  while (most_bytes > 0 && continues_character(text[most_bytes])) --most_bytes;
  return std::string(text.substr(0, most_bytes)) + "…";
}

std::size_t columns_of(std::string_view text) {
  return text.size() - std::ranges::count_if(text, continues_character);
}

std::string some_of(const std::vector<std::string>& names) {
  constexpr std::size_t kMost = 12;
  std::string text;
  for (std::size_t index = 0; index < std::min(names.size(), kMost); ++index)
    text += fmt::format("{}'{}'", index == 0 ? "" : ", ", escape_terminal(clipped(names[index])));
  if (names.size() > kMost) text += fmt::format(" and {} more", names.size() - kMost);
  return names.empty() ? "none" : text;
}

}  // namespace lockstep
