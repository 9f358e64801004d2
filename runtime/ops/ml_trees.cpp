// The tree ensembles of `ai.onnx.ml`. Both ways of listing their nodes are read into one forest.
#include "ops/ml_definition.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>

namespace reweave::ops {
namespace {

/// In the order in which `TreeEnsemble` numbers them, and then a leaf.
enum class Test : std::uint8_t { at_most, below, at_least, above, equal, unequal, member, leaf };
enum class Aggregate : std::uint8_t { average, sum, min, max };

struct TreeNode {
    Test test = Test::leaf;
    std::int64_t feature = 0;
    double threshold = 0;
    Reals members;
    bool missing_is_true = false;
    std::size_t if_true = 0, if_false = 0;
    /// Of a leaf: targets and their weights.
    std::vector<std::pair<std::int64_t, double>> votes;

    [[nodiscard]] bool holds(double x) const {
        if (std::isnan(x) && missing_is_true)
            return true;
        switch (test) {
        case Test::at_most: return x <= threshold;
        case Test::below: return x < threshold;
        case Test::at_least: return x >= threshold;
        case Test::above: return x > threshold;
        case Test::equal: return x == threshold;
        case Test::unequal: return x != threshold;
        default: return std::ranges::count(members, x) > 0;
        }
    }
};

struct Forest {
    std::vector<TreeNode> nodes;
    std::vector<std::size_t> roots;

    /// Nothing for a target that no leaf has voted for.
    [[nodiscard]] std::vector<std::optional<double>> predict(std::span<const double> x, std::size_t targets,
                                                             Aggregate how) const {
        std::vector<std::optional<double>> scores(targets);
        for (const std::size_t root : roots) {
            for (const auto& [target, weight] : leaf(root, x).votes) {
                require(target >= 0 && std::cmp_less(target, targets), "a leaf votes for a target that is not there");
                std::optional<double>& score = scores[target];
                const double share = how == Aggregate::average ? weight / static_cast<double>(roots.size()) : weight;
                score = !score                  ? share
                        : how == Aggregate::min ? std::min(*score, share)
                        : how == Aggregate::max ? std::max(*score, share)
                                                : *score + share;
            }
        }
        return scores;
    }

    [[nodiscard]] const TreeNode& leaf(std::size_t at, std::span<const double> x) const {
        for (std::size_t steps = 0; at < nodes.size() && steps < nodes.size(); ++steps) {
            const TreeNode& node = nodes[at];
            if (node.test == Test::leaf)
                return node;
            require(node.feature >= 0 && node.feature < std::ssize(x), "a tree reads a feature that its input lacks");
            at = node.holds(x[node.feature]) ? node.if_true : node.if_false;
        }
        fail<TypeError>("a tree has a cycle, or a branch to no node");
    }
};

/// The lists that describe one kind of thing must be equally long.
class Columns {
  public:
    Columns(const ir::Attributes& attributes, std::string_view prefix, std::string_view first)
        : attributes_(attributes), prefix_(prefix), size_(attributes.get_ints(cat(prefix, first)).size()) {}

    [[nodiscard]] std::size_t size() const { return size_; }
    [[nodiscard]] Ints ints(std::string_view name) const {
        return checked(attributes_.get_ints(cat(prefix_, name)), name);
    }
    [[nodiscard]] Ints flags(std::string_view name) const {
        return attributes_.get_ints(cat(prefix_, name)).empty() ? Ints(size_) : ints(name);
    }
    [[nodiscard]] Reals numbers(std::string_view name) const {
        return checked(numbers_of(attributes_, cat(prefix_, name)), name);
    }
    [[nodiscard]] ir::Strings words(std::string_view name) const {
        return checked(words_of(attributes_, cat(prefix_, name)), name);
    }

  private:
    template <class List> [[nodiscard]] List checked(List list, std::string_view name) const {
        if (list.size() != size_)
            fail<TypeError>(quote(cat(prefix_, name)), " has ", list.size(), " items, not ", size_);
        return list;
    }

    const ir::Attributes& attributes_;
    std::string_view prefix_;
    std::size_t size_;
};

/// Nodes have a tree and a number in it. `leaves` starts the names of the leaves' attributes.
Forest numbered_forest(const ir::Attributes& attributes, std::string_view leaves) {
    constexpr std::array<std::string_view, 8> modes{"BRANCH_LEQ", "BRANCH_LT",  "BRANCH_GTE",    "BRANCH_GT",
                                                    "BRANCH_EQ",  "BRANCH_NEQ", "BRANCH_MEMBER", "LEAF"};
    const Columns nodes(attributes, "nodes_", "treeids");
    const Ints trees = nodes.ints("treeids"), ids = nodes.ints("nodeids"), features = nodes.ints("featureids");
    const Ints if_true = nodes.ints("truenodeids"), if_false = nodes.ints("falsenodeids");
    const Ints missing = nodes.flags("missing_value_tracks_true");
    const Reals thresholds = nodes.numbers("values");
    const ir::Strings tests = nodes.words("modes");
    std::map<std::pair<std::int64_t, std::int64_t>, std::size_t> places;
    std::map<std::int64_t, std::size_t> roots;
    for (std::size_t i = 0; i < nodes.size(); ++i) {
        places.emplace(std::pair(trees[i], ids[i]), i);
        roots.emplace(trees[i], i);
    }
    const auto place = [&](std::int64_t tree, std::int64_t id) {
        const auto at = places.find({tree, id});
        return at != places.end() ? at->second : nodes.size();
    };
    Forest forest;
    for (std::size_t i = 0; i < nodes.size(); ++i) {
        const auto mode = static_cast<std::size_t>(std::ranges::find(modes, tests[i]) - modes.begin());
        require(mode < modes.size(), "a node has an unknown mode");
        forest.nodes.push_back({static_cast<Test>(mode),
                                features[i],
                                thresholds[i],
                                {},
                                missing[i] != 0,
                                place(trees[i], if_true[i]),
                                place(trees[i], if_false[i])});
    }
    for (const auto& root : roots)
        forest.roots.push_back(root.second);
    const Columns votes(attributes, leaves, "treeids");
    const Ints of_tree = votes.ints("treeids"), of_node = votes.ints("nodeids"), targets = votes.ints("ids");
    const Reals weights = votes.numbers("weights");
    for (std::size_t i = 0; i < votes.size(); ++i) {
        const std::size_t at = place(of_tree[i], of_node[i]);
        require(at < nodes.size(), "a weight belongs to no node");
        forest.nodes[at].votes.emplace_back(targets[i], weights[i]);
    }
    return forest;
}

/// Branches and leaves are listed apart, and found by their places.
Forest listed_forest(const ir::Attributes& attributes) {
    const Columns nodes(attributes, "nodes_", "featureids");
    const Ints features = nodes.ints("featureids"), missing = nodes.flags("missing_value_tracks_true");
    const Ints if_true = nodes.ints("truenodeids"), if_false = nodes.ints("falsenodeids");
    const Ints true_leaf = nodes.ints("trueleafs"), false_leaf = nodes.ints("falseleafs");
    const Reals thresholds = nodes.numbers("splits"), tests = nodes.numbers("modes");
    const Reals members = numbers_of(attributes, "membership_values");
    const auto place = [&](std::int64_t id, std::int64_t is_leaf) {
        return static_cast<std::size_t>(id) + (is_leaf != 0 ? nodes.size() : 0);
    };
    Forest forest;
    std::size_t next_member = 0;
    for (std::size_t i = 0; i < nodes.size(); ++i) {
        require(tests[i] >= 0 && tests[i] <= static_cast<int>(Test::member), "a node has an unknown mode");
        TreeNode node{static_cast<Test>(static_cast<int>(tests[i])),
                      features[i],
                      thresholds[i],
                      {},
                      missing[i] != 0,
                      place(if_true[i], true_leaf[i]),
                      place(if_false[i], false_leaf[i])};
        // A NaN ends each set.
        for (; node.test == Test::member && next_member < members.size(); ++next_member) {
            if (std::isnan(members[next_member])) {
                ++next_member;
                break;
            }
            node.members.push_back(members[next_member]);
        }
        forest.nodes.push_back(std::move(node));
    }
    const Columns leaves(attributes, "leaf_", "targetids");
    const Ints targets = leaves.ints("targetids");
    const Reals weights = leaves.numbers("weights");
    for (std::size_t i = 0; i < leaves.size(); ++i)
        forest.nodes.push_back({.votes = {{targets[i], weights[i]}}});
    for (const std::int64_t root : attributes.get_ints("tree_roots"))
        forest.roots.push_back(static_cast<std::size_t>(root));
    return forest;
}

void infer_regressor(const Site& site) {
    require(site.attributes.has("n_targets"), "it has no 'n_targets'");
    site.set(SymDims{row_count(site), site.attributes.get_int("n_targets", 0)});
}

void regress(const Call& call, const Forest& forest, Aggregate aggregate, Transform how) {
    const Examples x(call);
    const Tensor shaped = call.zeros(); // refuses a size that cannot be had
    const auto targets = static_cast<std::size_t>(shaped.shape()[1]);
    Reals base = numbers_of(call.attributes, "base_values");
    base.resize(x.rows > 0 ? targets : 0);
    Reals all;
    for (std::size_t row = 0; row < x.rows; ++row) {
        for (const std::optional<double>& score : forest.predict(x[row], targets, aggregate))
            all.push_back(score.value_or(0) + base[all.size() % targets]);
        if (targets > 1 || how == Transform::probit)
            transform(std::span(all).last(targets), how);
    }
    call.give(all);
}

void tree_regressor(const Call& call) {
    constexpr std::array kinds{Aggregate::sum, Aggregate::average, Aggregate::min, Aggregate::max};
    regress(call, numbered_forest(call.attributes, "target_"),
            kinds.at(call.choice("aggregate_function", {"SUM", "AVERAGE", "MIN", "MAX"})), transform_of(call));
}

void infer_ensemble(const Site& site) {
    infer_regressor(site);
    site.outputs[0].dtype = site.dtype(0);
}

void tree_ensemble(const Call& call) {
    const std::int64_t aggregate = call.attributes.get_int("aggregate_function", 1);
    const std::int64_t how = call.attributes.get_int("post_transform", 0);
    require(aggregate >= 0 && aggregate <= 3 && how >= 0 && how <= 4, "it has an unknown aggregate or transform");
    regress(call, listed_forest(call.attributes), static_cast<Aggregate>(aggregate), static_cast<Transform>(how));
}

void infer_tree_classifier(const Site& site) {
    infer_classifier(site, static_cast<std::int64_t>(class_labels(site.attributes).size()));
}

/// Of two classes, the leaves may vote for one alone: with chances if no weight is negative, and otherwise with a
/// margin.
void tree_classifier(const Call& call) {
    const Examples x(call);
    const Forest forest = numbered_forest(call.attributes, "class_");
    const std::size_t classes = class_labels(call.attributes).size();
    const Ints voted = call.attributes.get_ints("class_ids");
    const bool has_one_score =
        classes == 2 && !voted.empty() && std::ranges::count(voted, voted[0]) == std::ssize(voted);
    const bool are_chances = has_one_score && std::ranges::min(numbers_of(call.attributes, "class_weights")) >= 0;
    Reals base = numbers_of(call.attributes, "base_values");
    base.resize(classes);
    Ints labels(x.rows);
    Reals all;
    for (std::size_t row = 0; row < x.rows; ++row) {
        const std::vector<std::optional<double>> votes = forest.predict(x[row], classes, Aggregate::sum);
        Reals scores(classes);
        for (std::size_t k = 0; k < classes; ++k)
            scores[k] = static_cast<float>(votes[k].value_or(0) + base[k]);
        if (has_one_score) {
            const double score = static_cast<float>(votes[0].value_or(votes[1].value_or(0)) + base[0]);
            scores = {(are_chances ? 1 : 0) - score, score};
        }
        labels[row] = std::ranges::max_element(scores) - scores.begin();
        if (!are_chances)
            transform(scores, transform_of(call));
        all.insert(all.end(), scores.begin(), scores.end());
    }
    give_labels(call, labels);
    call.give(all, 1);
}

} // namespace

Family ml_tree_operators() {
    return {
        {"TreeEnsembleRegressor", opaque, shapes_only, infer_regressor, tree_regressor},
        {"TreeEnsembleClassifier", opaque, shapes_only, infer_tree_classifier, tree_classifier},
        {"TreeEnsemble", opaque, shapes_only, infer_ensemble, tree_ensemble},
    };
}

} // namespace reweave::ops
