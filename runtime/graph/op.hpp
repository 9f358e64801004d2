// Operator names, interned so that comparing and indexing by them is constant time.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace reweave::ir {

/// Names an operator; says nothing of whether it is defined. Safe to make from any thread.
class Op {
  public:
    /// "" and "ai.onnx" are the standard domain.
    explicit Op(std::string_view name = "", std::string_view domain = "");

    [[nodiscard]] const std::string& name() const { return entry_->name; }
    [[nodiscard]] const std::string& domain() const { return entry_->domain; }
    /// Small and dense, for tables. It differs between runs, so nothing may be ordered by it.
    [[nodiscard]] std::uint32_t index() const { return entry_->index; }
    /// The same in every run.
    [[nodiscard]] std::uint64_t hash() const { return entry_->hash; }
    /// Whether this is the standard operator `name`.
    [[nodiscard]] bool is(std::string_view name) const { return entry_->name == name && entry_->domain.empty(); }

    friend bool operator==(const Op&, const Op&) = default;

  private:
    struct Entry {
        std::string name, domain;
        std::uint32_t index;
        std::uint64_t hash;
    };
    const Entry* entry_;
};

/// "Conv", or "com.example.Silu".
std::string to_string(Op op);

} // namespace reweave::ir
