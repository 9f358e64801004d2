// Writing JSON. nlohmann/json does the work, behind this so that only one file compiles it.
#pragma once

#include <cstdint>
#include <string>
#include <type_traits>
#include <variant>
#include <vector>

namespace reweave::cli {

/// `Json::object().set("nodes", 3).set("ops", names)`. Keys keep their order.
class Json {
  public:
    Json() = default;
    // NOLINTBEGIN(google-explicit-constructor)
    Json(std::string text) : scalar_(std::move(text)) {}
    Json(const char* text) : scalar_(std::string(text)) {}
    template <class T>
        requires std::is_arithmetic_v<T>
    Json(T number) {
        if constexpr (std::is_same_v<T, bool>)
            scalar_ = number;
        else if constexpr (std::is_integral_v<T>)
            scalar_ = static_cast<std::int64_t>(number);
        else
            scalar_ = static_cast<double>(number);
    }
    template <class T> Json(const std::vector<T>& items) : form_(Form::array), items_(items.begin(), items.end()) {}
    // NOLINTEND(google-explicit-constructor)

    static Json object();
    static Json array();
    Json& set(std::string key, Json value);
    Json& push(Json value);
    /// Bytes that are not UTF-8 become U+FFFD.
    [[nodiscard]] std::string dump() const;

  private:
    friend struct JsonWriter;
    enum class Form : std::uint8_t { scalar, array, object };

    Form form_ = Form::scalar;
    std::variant<std::nullptr_t, bool, std::int64_t, double, std::string> scalar_;
    std::vector<std::string> keys_;
    std::vector<Json> items_;
};

} // namespace reweave::cli
