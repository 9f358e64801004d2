#include "io/text.hpp"

#include "io/wire.hpp"
#include "support/text.hpp"

#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/text_format.h>
#include <onnx/defs/parser.h>
#include <onnx/defs/printer.h>

#include <locale>

namespace reweave::io {
namespace {

namespace protobuf = google::protobuf;
using onnx::TensorProto;

/// Far above real models, and far below what would exhaust the stack of a recursive parser.
constexpr int nesting_limit = 100;

/// Every recursion of ONNX's parser passes a parenthesis or a brace.
void check_nesting(std::string_view text) {
    int depth = 0;
    for (std::size_t at = 0; at < text.size(); ++at) {
        const char letter = text[at];
        if (letter == '#') {
            at = std::min(text.find('\n', at), text.size());
        } else if (letter == '"') {
            for (++at; at < text.size() && text[at] != '"'; ++at)
                at += text[at] == '\\' ? 1 : 0;
        } else if (letter == ')' || letter == '}') {
            depth = std::max(depth - 1, 0);
        } else if ((letter == '(' || letter == '{') && ++depth > nesting_limit) {
            fail("the text is nested more than ", nesting_limit, " deep");
        }
    }
}

std::string one_line(std::string_view message) {
    const std::string quoted = quote(message.substr(0, 200));
    return quoted.substr(1, quoted.size() - 2);
}

void parse_onnx_text(const std::string& text, onnx::ModelProto& model) {
    check_nesting(text);
    onnx::OnnxParser parser(text.c_str());
    std::string problem;
    try {
        const auto status = parser.Parse(model);
        if (status.IsOK())
            return;
        problem = status.ErrorMessage().substr(status.ErrorMessage().rfind('\n') + 1);
    } catch (const std::logic_error&) { // from std::stof and its kin
        problem = "a number is malformed, or out of range";
    }
    fail("syntax error ", parser.GetCurrentPos(), ": ", one_line(problem));
}

struct FirstError : protobuf::io::ErrorCollector {
    std::string text;

    void RecordError(int line, int column, absl::string_view message) override {
        if (text.empty())
            text = cat("syntax error (line: ", line + 1, " column: ", column + 1, "): ", one_line(message));
    }
};

onnx::ModelProto parse_model(std::string_view text, Format format) {
    if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF"))
        fail("the text is UTF-16 or UTF-32; save it as UTF-8");
    if (text.starts_with("\xEF\xBB\xBF"))
        text.remove_prefix(3);
    if (text.find('\0') != std::string_view::npos)
        fail("it has a NUL byte, so it is binary or UTF-16, and not UTF-8 text");
    std::string lines(text);
    if (text.find('\n') == std::string_view::npos) // a comment ends only at a line feed
        std::ranges::replace(lines, '\r', '\n');
    onnx::ModelProto model;
    if (format == Format::onnx_text) {
        parse_onnx_text(lines, model);
        return model;
    }
    FirstError error;
    protobuf::TextFormat::Parser parser;
    parser.RecordErrorsTo(&error);
    parser.SetRecursionLimit(nesting_limit);
    if (!parser.ParseFromString(lines, &model))
        fail(error.text);
    return model;
}

/// Visits every message, parents first.
void walk(protobuf::Message& message, const std::function<void(protobuf::Message&)>& visit) {
    visit(message);
    const protobuf::Reflection& reflection = *message.GetReflection();
    std::vector<const protobuf::FieldDescriptor*> fields;
    reflection.ListFields(message, &fields);
    for (const protobuf::FieldDescriptor* field : fields) {
        if (field->message_type() != nullptr && !field->is_repeated())
            walk(*reflection.MutableMessage(&message, field), visit);
        else if (field->message_type() != nullptr)
            for (int i = 0; i < reflection.FieldSize(message, field); ++i)
                walk(*reflection.MutableRepeatedMessage(&message, field, i), visit);
    }
}

Tensor take_values(TensorProto& proto) {
    DataFiles none;
    const std::string name = proto.name();
    const Tensor tensor = take_tensor(proto, none);
    describe_tensor(tensor, proto);
    proto.set_name(name);
    return tensor;
}

/// Drops what ONNX's syntax has no place for, and spells the rest in one way.
void normalize(protobuf::Message& message) {
    if (auto* tensor = protobuf::DynamicCastMessage<TensorProto>(&message))
        write_tensor(take_values(*tensor), *tensor);
    const protobuf::Reflection& reflection = *message.GetReflection();
    const bool is_model = message.GetDescriptor() == onnx::ModelProto::descriptor();
    std::vector<const protobuf::FieldDescriptor*> fields;
    reflection.ListFields(message, &fields);
    for (const protobuf::FieldDescriptor* field : fields) {
        const std::string_view name = field->name();
        const bool is_remark = name == "doc_string" || name == "metadata_props" || name == "denotation";
        const bool is_text = field->cpp_type() == protobuf::FieldDescriptor::CPPTYPE_STRING && !field->is_repeated();
        if ((is_remark && !is_model) || (is_text && reflection.GetString(message, field).empty()))
            reflection.ClearField(&message, field);
    }
}

/// A float that the parser could not take for an integer.
template <class Float> std::string float_text(Float value) {
    if (std::isnan(value))
        return std::signbit(value) ? "-nan" : "nan";
    const std::string text = number_text(value);
    return text.find_first_of(".en") == std::string::npos ? text + ".0" : text;
}

template <class T> T element(const Tensor& tensor, std::size_t index) {
    T value{};
    std::memcpy(&value, &tensor.bytes()[index * sizeof(T)], sizeof(T));
    return value;
}

/// The numbers of the typed field. The printer has no exact floats, and none of 16 bits at all.
std::string values_text(const Tensor& tensor) {
    const DType type = tensor.dtype();
    const bool is_f32 = type == DType::f32 || static_cast<int>(type) == TensorProto::COMPLEX64;
    const bool is_f64 = type == DType::f64 || static_cast<int>(type) == TensorProto::COMPLEX128;
    const std::size_t width = is_f32 ? 4 : is_f64 ? 8 : std::max<std::size_t>(size_of(type), 1);
    std::string text = "{";
    for (std::size_t i = 0; i < tensor.bytes().size() / width; ++i) {
        text += i > 0 ? "," : "";
        if (is_f32 || is_f64)
            text += is_f32 ? float_text(element<float>(tensor, i)) : float_text(element<double>(tensor, i));
        else if (type == DType::u64)
            text += std::to_string(element<std::uint64_t>(tensor, i));
        else if (is_integer(type))
            text += std::to_string(tensor.int_at(i));
        else
            text += std::to_string(width == 2 ? element<std::uint16_t>(tensor, i) : element<std::uint8_t>(tensor, i));
    }
    return text + "}";
}

/// Prints the floats of attributes exactly.
struct ExactFloats : std::num_put<char> {
  protected:
    using std::num_put<char>::do_put;
    iter_type do_put(iter_type out, std::ios_base& /*stream*/, char /*fill*/, double value) const override {
        const std::string text = float_text(static_cast<float>(value));
        return std::copy(text.begin(), text.end(), out);
    }
};

template <class Message> std::string print(const Message& message) {
    std::ostringstream stream;
    stream.imbue(std::locale(std::locale::classic(), new ExactFloats)); // the locale owns it
    stream << message;
    return std::move(stream).str();
}

/// Each tensor is printed as external data with its number, which its values then replace.
std::string print_onnx_text(onnx::ModelProto model) {
    constexpr std::string_view key = "reweave:values";
    std::vector<Tensor> tensors;
    walk(model, [&](protobuf::Message& message) {
        auto* proto = protobuf::DynamicCastMessage<TensorProto>(&message);
        if (proto == nullptr || !proto->string_data().empty())
            return;
        tensors.push_back(take_values(*proto));
        proto->set_data_location(TensorProto::EXTERNAL);
        onnx::StringStringEntryProto& entry = *proto->add_external_data();
        entry.set_key(key);
        entry.set_value(std::to_string(tensors.size() - 1));
    });
    for (onnx::FunctionProto& function : *model.mutable_functions()) // the printer skips defaults
        for (const onnx::AttributeProto& attribute : function.attribute_proto())
            function.add_attribute(print(attribute));

    const std::string outline = print(model);
    const std::string marker = cat("[\"", key, "\": \"");
    std::string text;
    std::size_t done = 0;
    for (std::size_t at = 0; (at = outline.find(marker, done)) != std::string::npos;) {
        const std::size_t index = std::strtoul(&outline[at + marker.size()], nullptr, 10);
        text.append(outline, done, at - done);
        text += index < tensors.size() ? values_text(tensors[index]) : "";
        done = outline.find(']', at) + 1;
    }
    return text.append(outline, done) + "\n";
}

} // namespace

Format format_of(std::string_view path) {
    std::string extension(path.substr(std::min(path.rfind('.'), path.size())));
    for (char& letter : extension)
        letter = std::tolower(letter, std::locale::classic());
    if (extension == ".onnxtxt" || extension == ".onnxtext")
        return Format::onnx_text;
    if (extension == ".textproto" || extension == ".txtpb" || extension == ".prototxt" || extension == ".pbtxt")
        return Format::protobuf_text;
    return Format::binary;
}

std::string text_to_wire(std::string_view text, Format format) {
    return parse_model(text, format).SerializeAsString();
}

std::string wire_to_text(const std::string& wire, Format format) {
    onnx::ModelProto model;
    parse(std::as_bytes(std::span(wire)), model);
    std::string text;
    if (format == Format::onnx_text) {
        walk(model, normalize);
        text = print_onnx_text(model);
    } else if (!protobuf::TextFormat::PrintToString(model, &text)) {
        fail("cannot print the model as protobuf text");
    }
    std::string problem = "the text would read back as another model";
    try {
        onnx::ModelProto again = parse_model(text, format);
        if (format == Format::onnx_text)
            walk(again, normalize);
        if (again.SerializeAsString() == model.SerializeAsString())
            return text;
    } catch (const Error& error) {
        problem = cat("the text would not read back: ", error.what());
    }
    fail("this format cannot hold the model exactly, so save it as .onnx",
         format == Format::onnx_text ? " or .textproto (" : " (", problem, ")");
}

} // namespace reweave::io
