#include "tools/edit/edit.hpp"

#include "command.hpp"
#include "console.hpp"
#include "io/io.hpp"
#include "support/text.hpp"

#include <algorithm>

namespace reweave::cli {
namespace {

using editing::Link;
using editing::Names;

struct Arguments {
    std::string model, output, prepend, append;
    editing::Cut cut;
    Names renames, links;
};

void require_pairs(const Names& assignments, std::string_view usage) {
    for (const std::string& text : assignments)
        if (text.find('=') == std::string::npos)
            fail<UsageError>(usage, ", not ", quote(text));
}

/// Takes out of `pending` each "OUTPUT=INPUT" that names an output of `first` and an input of `second`.
std::vector<Link> take_links(Names& pending, const ir::Graph& first, const ir::Graph& second) {
    std::set<std::string_view> outputs, inputs;
    for (const ir::Graph::Output& output : first.outputs())
        outputs.insert(output.name);
    for (const ir::ValueId input : second.inputs())
        inputs.insert(second[input].name);
    std::map<std::string, std::string> feeders;
    std::erase_if(pending, [&](const std::string& text) {
        // A name may hold "=" itself: the first split that names both wins.
        for (std::size_t equals = text.find('='); equals != std::string::npos; equals = text.find('=', equals + 1)) {
            const std::string output = text.substr(0, equals), input = text.substr(equals + 1);
            if (!outputs.contains(output) || !inputs.contains(input))
                continue;
            if (feeders.emplace(input, output).first->second != output)
                fail("two outputs cannot both feed ", quote(input));
            return true;
        }
        return false;
    });
    std::vector<Link> links;
    links.reserve(feeders.size());
    for (const auto& [input, output] : feeders)
        links.push_back({output, input});
    return links;
}

ir::Model attach(ir::Model model, const std::string& path, editing::Seam seam, Names& pending, Names& notes) {
    ir::Model first = io::load(path), second = std::move(model);
    if (seam.first_is_main)
        std::swap(first, second);
    seam.links = take_links(pending, first.graph, second.graph);
    Names decisions;
    try {
        model = editing::join_models(std::move(first), std::move(second), seam, decisions);
    } catch (const Error& error) {
        fail("cannot ", seam.first_is_main ? "append " : "prepend ", quote(path), ": ", error.what());
    }
    for (const std::string& decision : decisions)
        notes.push_back(cat(plain(path), ": ", decision));
    return model;
}

void print_ends(const ir::Graph& graph) {
    std::vector<std::vector<std::string>> rows;
    const auto add = [&](const char* kind, const std::string& name, const ir::Facts& facts, bool declared) {
        rows.push_back({kind, plain(name), plain(to_string(facts))});
        if (!declared && facts.kind == ir::Facts::Kind::tensor && !facts.shape.has_rank())
            note(cat("warning: the rank of ", quote(name),
                     " is not known; runtimes accept that, ONNX's checker does not"));
    };
    for (const ir::ValueId input : graph.inputs())
        if (!graph[input].fallback)
            add("input", graph[input].name, graph[input].facts, graph[input].extra != nullptr);
    for (const ir::Graph::Output& output : graph.outputs())
        add("output", output.name, graph[output.value].facts, output.extra != nullptr);
    print_table(rows, "lll");
}

int edit(const Arguments& arguments) {
    require_pairs(arguments.renames, "--rename takes OLD=NEW");
    require_pairs(arguments.links, "--connect takes OUTPUT=INPUT");
    if (!arguments.links.empty() && arguments.prepend.empty() && arguments.append.empty())
        fail<UsageError>("--connect goes with --prepend or --append");

    ir::Model model = io::load(arguments.model);
    const editing::Cut& cut = arguments.cut;
    const std::size_t own_outputs = cut.outputs.empty() ? model.graph.outputs().size() : cut.outputs.size();
    editing::cut(model, cut);
    Names pending = arguments.links, notes;
    // Appending comes first, so that it never sees the spare outputs of a prepended model.
    if (!arguments.append.empty()) {
        const editing::Seam seam{.kept = cut.added, .spare = model.graph.outputs().size() - own_outputs};
        model = attach(std::move(model), arguments.append, seam, pending, notes);
    }
    if (!arguments.prepend.empty())
        model = attach(std::move(model), arguments.prepend, {.first_is_main = false}, pending, notes);
    if (!pending.empty())
        fail("--connect ", quote(pending[0]), " does not name an output of one model and an input of the next");
    editing::rename(model.graph, arguments.renames);

    const std::size_t written = io::save(model, arguments.output);
    for (const std::string& line : notes)
        print(line);
    print_ends(model.graph);
    print(cat("Wrote ", plain(arguments.output), " (", size_text(static_cast<double>(written)), ')'));
    return 0;
}

} // namespace

void define_edit(Command& command) {
    Arguments& arguments = command.runs(edit);
    command.describe("Expose, cut out or rename values, and join models",
                     "Edits apply in the order of the options above. Examples:\n"
                     "  reweave edit in.onnx -o out.onnx --add-output block3_out\n"
                     "  reweave edit in.onnx -o out.onnx --inputs stem_out --outputs pooled --rename stem_out=x\n"
                     "  reweave edit in.onnx -o out.onnx --prepend normalise.onnx --append softmax.onnx");
    command.option({"MODEL", "", "A .onnx, .onnxtxt or .textproto file", true}, arguments.model);
    command.option({"-o,--output", "OUT", "Where to write the result; it may be MODEL", true}, arguments.output);
    command.list({"--outputs", "A,B", "Make these values the only outputs"}, arguments.cut.outputs);
    command.option({"--add-output", "VALUE", "Make this value an output too"}, arguments.cut.added);
    command.list({"--inputs", "A,B", "Make these values the only inputs"}, arguments.cut.inputs);
    command.option({"--append", "MODEL", "Feed the outputs to this model"}, arguments.append);
    command.option({"--prepend", "MODEL", "Feed the inputs from this model"}, arguments.prepend);
    command.option({"--connect", "OUTPUT=INPUT", "Make this link when joining; default: by name, or else by position"},
                   arguments.links);
    command.option({"--rename", "OLD=NEW", "Rename a value of the result"}, arguments.renames);
}

} // namespace reweave::cli
