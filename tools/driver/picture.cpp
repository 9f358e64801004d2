#include "tools/driver/picture.hpp"

#include "fusion/summary.hpp"
#include "graph/locate.hpp"
#include "rewrite/find.hpp"
#include "rewrite/settings.hpp"
#include "support/file.hpp"
#include "support/text.hpp"
#include "tools/driver/rules.hpp"
#include "tools/view/render.hpp"

#include <algorithm>

namespace reweave::driver {
namespace {

std::vector<rewriting::Found> find_matches(ir::Model& model, const ViewRequest& request) {
    std::vector<const matching::Compiled*> sets;
    sets.reserve(request.rules.size());
    for (const matching::Compiled& rules : request.rules)
        sets.push_back(&rules);
    rewriting::check_options(sets, request.options);
    std::vector<rewriting::Found> all;
    for (const matching::Compiled& rules : request.rules)
        for (rewriting::Found& match : rewriting::find(model, rules, rewriting::targets(rules), request.options, true))
            all.push_back(std::move(match));
    return all;
}

void mark_matches(view::Scene& scene, const std::vector<rewriting::Found>& found) {
    std::map<std::string, std::size_t> counts;
    for (const rewriting::Found& match : found) {
        view::mark_match(scene, match.definition->name, *match.graph, match.roots[0], match.nodes);
        ++counts[match.definition->name];
    }
    for (const auto& [name, count] : counts)
        scene.legend.push_back({cat(count, " × ", name), name, "matched"});
    if (found.empty())
        scene.legend.push_back({"no matches"});
}

void mark_kernels(view::Scene& scene, const ir::Graph& graph, const std::vector<fusion::PlannedKernel>& kernels,
                  std::size_t deferred) {
    std::size_t number = 0; // as `plan` counts them
    for (const fusion::PlannedKernel& kernel : kernels)
        view::mark_kernel(scene, ++number,
                          cat(kernel.method, ", ", fixed_text(kernel.flops / 1e6, 1), " MFLOP, ",
                              size_text(kernel.bytes), "; ends because: ", kernel.reason),
                          graph, kernel.nodes);
    scene.legend.push_back({cat(number, number == 1 ? " kernel" : " kernels")});
    if (deferred > 0)
        scene.legend.push_back({cat(deferred, " with plans of their own, which are not shown")});
}

/// For a constant, the boxes that read it.
void add_centres(const view::Scene& scene, ir::Graph& graph, const std::string& name,
                 std::vector<view::BoxId>& centres) {
    const auto [part, id] = ir::locate(graph, name);
    const ir::Value& value = (*part)[id];
    if (const auto maker = scene.box_of_value.find(&value); maker != scene.box_of_value.end())
        return centres.push_back(maker->second);
    for (const ir::Use use : value.uses)
        centres.push_back(scene.box_of_node.at({part, use.node}));
}

} // namespace

void require_picture_path(const std::string& path) {
    if (!view::format_of(path))
        fail("the picture must be a .html, .svg or .dot file, not ", quote(path));
}

std::string write_picture(ir::Model model, ViewRequest request, const std::string& path) {
    require_picture_path(path);
    if (request.depth < 0)
        fail("--depth must be 0 or more");
    declare_externs(model, request.rules, request.options);
    if (request.against)
        declare_externs(*request.against, request.rules, request.options);
    shapes::apply(model, request.shapes);
    if (request.against)
        shapes::apply(*request.against, request.shapes);
    std::vector<fusion::PlannedKernel> kernels;
    std::size_t deferred = 0;
    if (request.plan) {
        fusion::PlannedGraph planned =
            fusion::plan_model(model, {fusion::host_machine(), Fusion::full, request.options.numerics});
        kernels = kernels_of(planned);
        deferred = deferred_operators(planned).size();
        model.graph = fusion::shown_graph(std::move(planned));
    }
    // Matching may move the graph's values, so the scene, which points to them, comes after it.
    const std::vector<rewriting::Found> found = find_matches(model, request);
    view::Scene scene = view::make_scene(model.graph, request.title);
    if (request.plan)
        mark_kernels(scene, model.graph, kernels, deferred);
    if (!request.rules.empty())
        mark_matches(scene, found);
    if (request.against)
        view::mark_differences(scene, view::make_scene(request.against->graph, ""));
    const std::size_t nodes = total_nodes(model.graph);
    std::string summary = cat(nodes, nodes == 1 ? " node" : " nodes");
    if (!request.around.empty()) {
        std::vector<view::BoxId> centres;
        for (const std::string& name : request.around)
            add_centres(scene, model.graph, name, centres);
        view::keep_around(scene, centres, request.depth);
        summary = cat(std::ranges::count(scene.boxes, view::Box::Kind::node, &view::Box::kind), " of ", summary);
    }
    write_file(path, view::render(scene, *view::format_of(path)));

    for (const view::Legend& key : scene.legend)
        summary += ", " + key.text;
    return summary;
}

} // namespace reweave::driver
