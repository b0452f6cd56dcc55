// Turns values into bytes and back, for messages between processes. Both ends are the same binary,
// so a message is just its members' bytes, in order, with no names or versions.
//
// Trivially copyable values, strings, vectors, variants and maps of strings need nothing more. Any
// other struct needs `void wire_members(Wire&, Type&)` in namespace ringbench, which
// RINGBENCH_WIRE_MEMBERS defines.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

// The members are named in a structured binding, so that a forgotten one is a compile error.
#define RINGBENCH_WIRE_MEMBERS(Type, ...)             \
  inline void wire_members(Wire& wire, Type& value) { \
    auto& [__VA_ARGS__] = value;                      \
    wire.transfer_each(__VA_ARGS__);                  \
  }

namespace ringbench {

// Either writes values to a message or fills them from one. One walk over a type serves both
// directions, so the two cannot disagree.
class Wire {
 public:
  template <class Message>
  static std::string encode(const Message& message) {
    Wire wire;
    wire.transfer(const_cast<Message&>(message));  // Writing only reads the message.
    return std::move(wire.written_);
  }

  // Returns nothing if the bytes end before the message does.
  template <class Message>
  static std::optional<Message> decode(std::string_view bytes) {
    Wire wire;
    wire.reading_ = true;
    wire.unread_ = bytes;
    Message message;
    wire.transfer(message);
    if (wire.cut_short_) return {};
    return message;
  }

  bool is_reading() const { return reading_; }

  void transfer_each(auto&... values) { (transfer(values), ...); }

  template <class T>
  void transfer(T& value) {
    if constexpr (std::is_trivially_copyable_v<T>) {
      transfer_bytes(&value, sizeof value);
    } else if constexpr (requires { value.resize(0); }) {
      transfer_sequence(value);
    } else {
      wire_members(*this, value);
    }
  }

  void transfer(std::map<std::string, std::string>& map) {
    std::vector<std::string> flat;
    for (const auto& [key, value] : map) flat.insert(flat.end(), {key, value});
    transfer(flat);
    for (size_t i = 0; i + 1 < flat.size(); i += 2) map.try_emplace(flat[i], flat[i + 1]);
  }

  template <class... Types>
  void transfer(std::variant<Types...>& variant) {
    size_t index = variant.index();
    transfer(index);
    if (index != variant.index()) {
      size_t candidate = 0;
      (reset_if<Types>(variant, candidate++ == index), ...);
    }
    std::visit([this](auto& value) { this->transfer(value); }, variant);
  }

 private:
  template <class Alternative, class Variant>
  static void reset_if(Variant& variant, bool chosen) {
    if (chosen) variant.template emplace<Alternative>();
  }

  template <class Sequence>
  void transfer_sequence(Sequence& items) {
    using Item = typename Sequence::value_type;
    size_t size = items.size();
    transfer(size);
    if (reading_) {
      if (!has_unread(size)) return;  // Every item takes at least one byte.
      items.resize(size);
    }
    if constexpr (std::is_trivially_copyable_v<Item>) {
      if (size > 0) transfer_bytes(items.data(), size * sizeof(Item));
    } else {
      for (Item& item : items) transfer(item);
    }
  }

  void transfer_bytes(void* data, size_t size) {
    if (!reading_) {
      written_.append(static_cast<const char*>(data), size);
      return;
    }
    if (has_unread(size)) unread_.remove_prefix(unread_.copy(static_cast<char*>(data), size));
  }

  // Once the bytes have run out, nothing more is read.
  bool has_unread(size_t size) {
    cut_short_ |= size > unread_.size();
    return !cut_short_;
  }

  bool reading_ = false;
  bool cut_short_ = false;
  std::string_view unread_;
  std::string written_;
};

}  // namespace ringbench
