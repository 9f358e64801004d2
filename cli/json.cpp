#include "json.hpp"

#include <nlohmann/json.hpp>

namespace reweave::cli {

struct JsonWriter {
    static nlohmann::ordered_json convert(const Json& json) {
        using Out = nlohmann::ordered_json;
        if (json.form_ == Json::Form::scalar)
            return std::visit([](const auto& scalar) { return Out(scalar); }, json.scalar_);
        Out out = json.form_ == Json::Form::array ? Out::array() : Out::object();
        for (std::size_t i = 0; i < json.items_.size(); ++i)
            (out.is_array() ? out[i] : out[json.keys_[i]]) = convert(json.items_[i]);
        return out;
    }
};

Json Json::object() {
    Json json;
    json.form_ = Form::object;
    return json;
}

Json Json::array() {
    return std::vector<Json>();
}

Json& Json::set(std::string key, Json value) {
    keys_.push_back(std::move(key));
    return push(std::move(value));
}

Json& Json::push(Json value) {
    items_.push_back(std::move(value));
    return *this;
}

std::string Json::dump() const {
    return JsonWriter::convert(*this).dump(2, ' ', false, nlohmann::json::error_handler_t::replace);
}

} // namespace reweave::cli
