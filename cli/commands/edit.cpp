#include "command.hpp"
#include "console.hpp"
#include "io/io.hpp"
#include "json.hpp"
#include "support/text.hpp"
#include "tools/driver/edits.hpp"

namespace reweave::cli {
namespace {

struct Arguments {
    std::string model, output, prepend, append;
    editing::Cut cut;
    editing::Names renames, links;
    bool json = false;
};

/// Its attachments are not loaded yet.
driver::EditRequest request_of(const Arguments& arguments) {
    driver::EditRequest request{arguments.cut};
    if (!arguments.append.empty())
        request.append = {{}, arguments.append};
    if (!arguments.prepend.empty())
        request.prepend = {{}, arguments.prepend};
    for (const std::string& text : arguments.links)
        request.connect.emplace_back(text);
    for (const std::string& text : arguments.renames)
        request.rename.emplace_back(text);
    refuse_usage(usage_fault(request));
    return request;
}

void print_ends(const driver::Interface& interface) {
    std::vector<std::vector<std::string>> rows;
    for (const driver::Interface::End& input : interface.inputs)
        if (!input.has_default)
            rows.push_back({"input", plain(input.name), plain(to_string(input.facts))});
    for (const driver::Interface::End& output : interface.outputs)
        rows.push_back({"output", plain(output.name), plain(to_string(output.facts))});
    print_table(rows, "lll");
}

int edit(const Arguments& arguments) {
    driver::EditRequest request = request_of(arguments);
    ir::Model model = io::load(arguments.model);
    if (request.append)
        request.append->model = io::load(arguments.append);
    if (request.prepend)
        request.prepend->model = io::load(arguments.prepend);
    const driver::EditResult done = edit_model(model, std::move(request));
    const std::size_t written = io::save(model, arguments.output);

    for (const std::string& warning : done.warnings)
        note("warning: " + warning);
    if (arguments.json) {
        Json json = to_json(done);
        json["file_bytes"] = written;
        print_json(json);
        return 0;
    }
    for (const std::string& line : done.notes)
        print(line);
    print_ends(done.interface);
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
    command.flag("--json", arguments.json, "Print JSON");
}

} // namespace reweave::cli
