#include "io/io.hpp"
#include "io/read.hpp"
#include "io/references.hpp"
#include "io/text.hpp"
#include "schema/registry.hpp"
#include "schema/schema.hpp"
#include "support/hash.hpp"
#include "support/text.hpp"

#include <algorithm>

namespace reweave::io {
namespace {

using FunctionPointer = std::shared_ptr<const ir::Function>;

ir::Opset read_opset(const onnx::OperatorSetIdProto& proto) {
    ir::Opset opset{proto.domain() == "ai.onnx" ? "" : proto.domain(), proto.version()};
    if (opset.domain.empty() && (opset.version < 1 || opset.version > schema::newest_opset()))
        fail<Unsupported>("unsupported opset ", opset.version, "; the newest is ", schema::newest_opset());
    return opset;
}

/// Reads each local function when it is first called, so callees come before their callers.
class FunctionReader {
  public:
    FunctionReader(onnx::ModelProto& proto, ir::Model& model, DataFiles& files) : model_(model), files_(files) {
        for (onnx::FunctionProto& function : *proto.mutable_functions()) {
            const ir::Op op(function.name(), function.domain());
            if (!places_.emplace(std::pair(op.index(), function.overload()), entries_.size()).second)
                fail("the function ", quote(to_string(op)), " is defined twice");
            entries_.push_back({op, &function});
            for (const auto& imported : function.opset_import())
                if (const ir::Opset opset = read_opset(imported); model.opset(opset.domain) == 0)
                    model.set_opset(opset.domain, opset.version);
        }
    }

    ReadContext context() {
        ReadContext context{
            .ir_version = model_.ir_version, .opset = model_.opset(), .model = &model_, .files = &files_};
        if (!entries_.empty())
            context.functions = [this](ir::Op op, const std::string& overload) { return call(op, overload); };
        return context;
    }

    std::vector<FunctionPointer> read_all() {
        std::vector<FunctionPointer> functions;
        for (Entry& entry : entries_) {
            if (!entry.function)
                read(entry);
            functions.push_back(entry.function);
        }
        return functions;
    }

  private:
    // Inference and inlining follow every call, so their depth and their work need a bound.
    static constexpr std::size_t depth_limit = 64;
    static constexpr std::size_t expansion_limit = 5'000'000;

    struct Entry {
        ir::Op op;
        onnx::FunctionProto* proto;
        FunctionPointer function;
        /// With every call in it expanded.
        std::size_t nodes = 0, depth = 0;
    };

    FunctionPointer call(ir::Op op, const std::string& overload) {
        const auto at = places_.find({op.index(), overload});
        if (at == places_.end())
            return nullptr;
        Entry& entry = entries_[at->second];
        if (!entry.function)
            read(entry);
        std::size_t& nodes = open_.empty() ? expanded_ : open_.back()->nodes;
        nodes += entry.nodes;
        if (nodes > expansion_limit)
            fail("the calls of local functions expand to more than the limit of ", expansion_limit, " nodes");
        if (!open_.empty())
            open_.back()->depth = std::max(open_.back()->depth, entry.depth + 1);
        return entry.function;
    }

    void read(Entry& entry) {
        if (std::ranges::count(open_, &entry) > 0)
            fail("the function ", quote(to_string(entry.op)), " calls itself");
        open_.push_back(&entry);
        if (open_.size() <= depth_limit)
            entry.function = convert(entry.op, *entry.proto);
        if (!entry.function || entry.depth >= depth_limit)
            fail("local functions call each other more than ", depth_limit, " deep");
        entry.nodes += ir::total_nodes(entry.function->body);
        open_.pop_back();
    }

    FunctionPointer convert(ir::Op op, onnx::FunctionProto& proto) {
        ir::Function function{.op = op, .overload = proto.overload()};
        function.required.assign(proto.attribute().begin(), proto.attribute().end());
        for (onnx::AttributeProto& attribute : *proto.mutable_attribute_proto())
            function.defaults.set(attribute.name(), take_attribute(attribute, files_));
        ReadContext inner = context();
        inner.in_function = true;
        for (const auto& imported : proto.opset_import())
            if (const ir::Opset opset = read_opset(imported); opset.domain.empty())
                inner.opset = opset.version;
        inner.check_legacy = [&](ir::Op used) {
            if (schema::native(used, inner.opset) != schema::native(used, model_.opset()))
                fail("the function ", quote(to_string(op)), " uses ", used, " of opset ", inner.opset,
                     ", which differs from that of the model's opset ", model_.opset());
        };
        function.body = read_body(proto, inner, mix(op.hash(), hash_text(proto.overload())));
        onnx::FunctionProto rest;
        if (proto.has_doc_string())
            rest.set_doc_string(proto.doc_string());
        *rest.mutable_metadata_props() = proto.metadata_props();
        copy_remarks(proto.attribute_proto(), *rest.mutable_attribute_proto());
        function.source = std::make_shared<const std::string>(rest.SerializeAsString()); // set even if empty
        return std::make_shared<const ir::Function>(std::move(function));
    }

    ir::Model& model_;
    DataFiles& files_;
    std::vector<Entry> entries_;
    std::map<std::pair<std::uint32_t, std::string>, std::size_t> places_;
    std::vector<Entry*> open_;
    std::size_t expanded_ = 0;
};

ir::Model read_model(const MappedFile& file, const std::string& path) {
    if (file.bytes.empty())
        fail("the file is empty");
    SplitModel source = split_model(file);
    onnx::ModelProto& proto = source.rest;
    if (!proto.has_graph() || proto.ir_version() < 1)
        fail("the file is truncated or not an ONNX model: it has no ", proto.has_graph() ? "IR version" : "graph");
    if (proto.ir_version() < 3 || proto.ir_version() > onnx::IR_VERSION)
        fail<Unsupported>("unsupported IR version ", proto.ir_version(), "; the versions are 3 to ",
                          static_cast<int>(onnx::IR_VERSION));
    if (proto.opset_import().empty())
        fail("the file is truncated or not an ONNX model: it imports no opset");
    ir::Model model;
    model.ir_version = proto.ir_version();
    for (const auto& imported : proto.opset_import()) {
        const ir::Opset opset = read_opset(imported);
        model.set_opset(opset.domain, opset.version);
    }
    DataFiles files(path);
    FunctionReader functions(proto, model, files);
    model.functions = functions.read_all();
    model.graph = read_graph(source, functions.context());
    release_pages(file);

    proto.clear_graph();
    proto.clear_functions();
    proto.clear_opset_import();
    note_training(model.graph, proto);
    for (const std::string& data : files.paths()) {
        model.external_data = true;
        note_data_file(proto, real_path(path), data);
    }
    model.extra = to_extra(proto);
    return model;
}

ir::Model read_text(std::string_view text, Format format, const std::string& path) {
    const std::string bytes = text_to_wire(text, format);
    return read_model({std::as_bytes(std::span(bytes)), nullptr}, path);
}

} // namespace

ir::Model load(const std::string& path) {
    const MappedFile file = map_weights(path);
    const Format format = format_of(path);
    try {
        if (format == Format::binary || file.bytes.empty())
            return read_model(file, path);
        return read_text({reinterpret_cast<const char*>(file.bytes.data()), file.bytes.size()}, format, path);
    } catch (const InternalError&) {
        throw;
    } catch (const Error& error) {
        fail("cannot load ", quote(path), ": ", error.what());
    }
}

ir::Model load_bytes(std::span<const std::byte> bytes) {
    return read_model({bytes, nullptr}, "");
}

ir::Model parse_text(std::string_view text) {
    return read_text(text, Format::onnx_text, "");
}

} // namespace reweave::io
