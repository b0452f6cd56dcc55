#include "tests/gpusim/ptx/syntax.hpp"

#include <algorithm>
#include <cctype>
#include <charconv>

namespace gpusim {
namespace {

using Kind = Statement::Kind;

constexpr std::string_view kSpace = " \t\r\n";

std::string_view take(std::string_view& text, size_t length) {
  const std::string_view front = text.substr(0, length);
  text.remove_prefix(front.size());
  return front;
}

bool ends_word(char c) {
  return c <= ' ' || c == ',' || c == '|' || c == '+' || c == '[' || c == ']' || c == '{' ||
         c == '}';
}

// In a directive a dot starts a new word, as in ".reg.b32"; in an instruction it does not.
std::string_view take_word(std::string_view& text, bool split_at_dots) {
  size_t length = 1;
  while (length < text.size() && !ends_word(text[length]) &&
         (!split_at_dots || text[length] != '.')) {
    ++length;
  }
  return take(text, length);
}

std::vector<Operand> parse_operands(std::string_view text, bool split_at_dots) {
  std::vector<Operand> operands;
  Operand next;
  bool is_offset = false;
  while (!text.empty()) {
    if (const char c = text.front(); ends_word(c)) {
      if (c == '[' || c == ']') next.bracketed = c == '[';
      if (c == '{' || c == '}') next.braced = c == '{';
      is_offset |= c == '+';
      text.remove_prefix(1);
      continue;
    }
    next.name = take_word(text, split_at_dots);
    if (is_offset) {
      operands.back().offset = static_cast<int64_t>(parse_literal(next.name).value_or(0));
    } else {
      operands.push_back(next);
    }
    is_offset = false;
  }
  return operands;
}

// Skips white space, comments, and the line directives, which have no semicolon.
void skip_trivia(std::string_view& text) {
  for (;;) {
    take(text, text.find_first_not_of(kSpace));
    const bool line_directive = text.starts_with(".loc") && !text.starts_with(".local");
    if (!text.starts_with("//") && !line_directive) return;
    take(text, text.find('\n'));
  }
}

Statement take_statement(std::string_view& text) {
  if (text.front() == '{') return {Kind::open_scope, take(text, 1)};
  if (text.front() == '}') return {Kind::close_scope, take(text, 1)};
  const size_t word_end = text.find_first_of(" \t\n.:;");
  const bool is_label = word_end != std::string_view::npos && text[word_end] == ':';
  const std::string_view front = take(text, is_label ? word_end : text.find(';'));
  take(text, 1);
  return is_label ? Statement{Kind::label, front, {}, front} : parse_statement(front);
}

}  // namespace

Statement parse_statement(std::string_view text) {
  skip_trivia(text);
  const bool is_directive = text.starts_with('.');
  Statement statement{is_directive ? Kind::directive : Kind::instruction, text};
  if (text.starts_with('@')) {
    statement.guard = take_word(text, false).substr(1);
    skip_trivia(text);
  }
  statement.opcode = take_word(text, is_directive);
  statement.operands = parse_operands(text, is_directive);
  return statement;
}

std::vector<Statement> parse_body(std::string_view text) {
  std::vector<Statement> statements;
  for (skip_trivia(text); !text.empty(); skip_trivia(text)) {
    statements.push_back(take_statement(text));
  }
  return statements;
}

Declaration parse_declaration(const Statement& directive) {
  Declaration declaration;
  if (directive.text.find("[]") != std::string_view::npos) declaration.elements = 0;
  for (const Operand& word : directive.operands) {
    if (const auto number = parse_literal(word.name)) {
      (word.bracketed ? declaration.elements : declaration.alignment) = *number;
    } else if (!word.name.starts_with('.')) {
      declaration.names.push_back(word.name);
    } else if (word.name == ".pred") {
      declaration.element_bits = 1;
    } else if (const size_t digit = word.name.find_first_of("123456789");
               digit < word.name.size()) {
      std::from_chars(&word.name[digit], word.name.data() + word.name.size(),
                      declaration.element_bits);
    }
  }
  declaration.alignment = std::max(declaration.alignment, declaration.element_bits / 8);
  return declaration;
}

std::optional<uint64_t> parse_literal(std::string_view word) {
  const bool negative = word.starts_with('-');
  if (negative) word.remove_prefix(1);
  if (word.ends_with('U')) word.remove_suffix(1);
  const bool hexadecimal = word.size() > 2 && word[0] == '0' && std::isalpha(word[1]) != 0;
  if (hexadecimal) word.remove_prefix(2);
  uint64_t value = 0;
  const int base = hexadecimal ? 16 : 10;
  const auto [stop, error] = std::from_chars(word.data(), word.data() + word.size(), value, base);
  if (error != std::errc() || stop != word.data() + word.size()) return std::nullopt;
  return negative ? 0 - value : value;
}

}  // namespace gpusim
