#include "schema/manual.hpp"

#include "schema/registry.hpp"
#include "schema/schema.hpp"

#include <onnx/defs/schema.h>

namespace reweave::schema {
namespace {

/// Many texts are indented as in ONNX's source, which Markdown would take for code.
std::string unindented(std::string_view text) {
    const std::size_t first = text.find_first_not_of(" \n");
    if (first == std::string_view::npos)
        return {};
    const std::size_t indent = first - (text.rfind('\n', first) + 1);
    std::string out;
    std::size_t skip = 0;
    for (const char c : text.substr(first, text.find_last_not_of(" \n") + 1 - first)) {
        if (c != ' ' || skip == 0)
            out += c;
        skip = c == '\n' ? indent : c == ' ' && skip > 0 ? skip - 1 : 0;
    }
    return out;
}

} // namespace

Manual manual(ir::Op op) {
    const onnx::OpSchema* source = op.domain().empty() ? native(op, newest_opset()) : nullptr;
    if (source == nullptr)
        return {};
    Manual out{unindented(source->doc() != nullptr ? source->doc() : "")};
    for (const onnx::OpSchema::FormalParameter& input : source->inputs())
        out.inputs[input.GetName()] = unindented(input.GetDescription());
    for (const auto& [name, attribute] : source->attributes())
        out.attributes[name] = unindented(attribute.description);
    return out;
}

} // namespace reweave::schema
