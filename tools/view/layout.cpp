// Graphviz takes quadratic time in the nodes, counting a hidden one in each rank that an edge crosses.
// Two measures keep the whole linear for deep models:
//
//   - The ranks are cut into bands where few edges cross, and each band is a graph of its own. An edge
//     into the next band ends at a point on the border, and starts again from one.
//   - Longer edges, such as those of a mask that feeds every layer, are drawn directly.
#include "tools/view/layout.hpp"

#include "support/text.hpp"

#include <algorithm>
#include <numeric>

namespace reweave::view {
namespace {

constexpr std::size_t band_boxes = 200, crossings_per_band = 1000;
constexpr double longest_curve = 1500, margin = 16, band_gap = 24;

using Numbers = std::vector<std::size_t>;

/// An estimate of Graphviz's ranks. Edges are sorted by their heads, and all point to later boxes.
Numbers ranks(std::size_t boxes, const std::vector<Edge>& edges) {
    Numbers rank(boxes), balance(boxes), latest(boxes, boxes);
    for (const Edge& edge : edges) {
        rank[edge.to] = std::max(rank[edge.to], rank[edge.from] + 1);
        ++balance[edge.to];
    }
    // A box with at most one source sinks towards its readers, as the shape computations of a layer do.
    for (auto edge = edges.rbegin(); edge != edges.rend(); ++edge) {
        if (balance[edge->to] <= 1 && latest[edge->to] < boxes)
            rank[edge->to] = latest[edge->to];
        latest[edge->from] = std::min(latest[edge->from], rank[edge->to] - 1);
    }
    for (BoxId box = 0; box < boxes; ++box)
        if (balance[box] == 0 && latest[box] < boxes)
            rank[box] = latest[box];
    return rank;
}

/// The band of each rank. A band ends at its narrowest place once it is at least half full.
Numbers cut_into_bands(const Numbers& rank, const std::vector<Edge>& edges) {
    const std::size_t count = *std::ranges::max_element(rank) + 1;
    Numbers above(count + 1), entering(count + 1); // boxes above a rank, and edges into or through it
    for (const std::size_t level : rank)
        ++above[level + 1];
    for (const Edge& edge : edges) {
        ++entering[rank[edge.from] + 1];
        --entering[rank[edge.to] + 1];
    }
    std::partial_sum(above.begin(), above.end(), above.begin());
    std::partial_sum(entering.begin(), entering.end(), entering.begin());
    Numbers band(count);
    for (std::size_t start = 0, number = 0; start < count; ++number) {
        std::size_t end = start + 1;
        for (std::size_t next = end; next <= count && above[next] - above[start] <= band_boxes; ++next)
            if (entering[next] <= entering[end] || above[end] - above[start] < band_boxes / 2)
                end = next;
        while (start < end)
            band[start++] = number;
    }
    return band;
}

std::vector<Point> direct_curve(const Frame& from, const Frame& to) {
    const Point start{from.corner.x + from.size.x / 2, from.corner.y + from.size.y};
    const Point end{to.corner.x + to.size.x / 2, to.corner.y};
    // Many curves down the whole model would hide it, and slow the page. Only their ends are drawn.
    if (const Point side{to.corner.x, to.corner.y + to.size.y / 2}; end.y - start.y > longest_curve)
        return {{side.x - 18, side.y - 40}, {side.x - 18, side.y - 10}, {side.x - 18, side.y}, side};
    return {start, {start.x, start.y + 80}, {end.x, end.y - 80}, end};
}

class Bands {
  public:
    Bands(std::span<const Point> sizes, std::vector<Edge> edges)
        : edges_(std::move(edges)), rank_(ranks(sizes.size(), edges_)) {
        const Numbers band_of_rank = cut_into_bands(rank_, edges_);
        bands_.resize(band_of_rank.back() + 1);
        for (BoxId id = 0; id < sizes.size(); ++id) {
            const Point size = sizes[id];
            layout_.frames.push_back({{}, size});
            Band& band = bands_[band_of_.emplace_back(band_of_rank[rank_[id]])];
            band.source += cat(id, " [width=", fixed_text(size.x / pixels_per_inch, 3),
                               ", height=", fixed_text(size.y / pixels_per_inch, 3), "]\n");
            ++band.boxes;
        }
    }

    Layout run() {
        add_edges();
        std::string source;
        for (const Band& band : bands_)
            source +=
                cat("digraph {\ngraph [", layout_attributes(band.boxes), "]\nedge [dir=none]\n",
                    "node [shape=box, fixedsize=true, label=\"\", width=0.01, height=0.01]\n", band.source,
                    "{rank=source; ", join(band.entries, " "), "}\n{rank=sink; ", join(band.exits, " "), "}\n}\n");
        drawings_ = run_dot(source, bands_.size());
        stack();
        for (BoxId id = 0; id < band_of_.size(); ++id) {
            Frame& frame = layout_.frames[id];
            const Point centre = drawings_[band_of_[id]].centres[id], origin = bands_[band_of_[id]].origin;
            frame.corner = {origin.x + centre.x - frame.size.x / 2, origin.y + centre.y - frame.size.y / 2};
        }
        for (std::size_t edge = 0; edge < edges_.size(); ++edge)
            layout_.routes.push_back(route(edge));
        return std::move(layout_);
    }

  private:
    struct Band {
        std::string source;
        std::size_t boxes = 0, crossings = 0;
        /// The points on its upper and lower borders.
        Numbers entries, exits;
        Point origin;
    };

    [[nodiscard]] std::size_t border_point(std::size_t edge) const { return band_of_.size() + edge; }

    /// The shortest first, while their bands can afford them.
    void add_edges() {
        const auto crossed = [&](std::size_t edge) { return rank_[edges_[edge].to] - rank_[edges_[edge].from] - 1; };
        Numbers order(edges_.size());
        std::iota(order.begin(), order.end(), 0);
        std::ranges::stable_sort(order, {}, crossed);
        for (const std::size_t edge : order) {
            const auto [from, to] = edges_[edge];
            Band& upper = bands_[band_of_[from]];
            Band& lower = bands_[band_of_[to]];
            if (&lower - &upper > 1 || lower.crossings + crossed(edge) > crossings_per_band)
                continue;
            lower.crossings += crossed(edge);
            if (&upper == &lower) {
                upper.source += cat(from, "->", to, '\n');
            } else if (lower.entries.size() < band_boxes) {
                upper.source += cat(from, "->", upper.exits.emplace_back(border_point(edge)), '\n');
                lower.source += cat(lower.entries.emplace_back(border_point(edge)), "->", to, '\n');
            }
        }
    }

    /// Each band goes below the last, shifted so that the shortest edge between them runs straight down.
    void stack() {
        double left = 0, right = 0, bottom = margin - band_gap;
        for (std::size_t i = 0; i < bands_.size(); ++i) {
            Point& origin = bands_[i].origin = {0, bottom + band_gap};
            if (!bands_[i].entries.empty()) {
                const std::size_t point = bands_[i].entries[0];
                origin.x = bands_[i - 1].origin.x + drawings_[i - 1].centres[point].x - drawings_[i].centres[point].x;
            }
            left = std::min(left, origin.x);
            right = std::max(right, origin.x + drawings_[i].size.x);
            bottom = origin.y + drawings_[i].size.y;
        }
        for (Band& band : bands_)
            band.origin.x += margin - left;
        layout_.size = {right - left + 2 * margin, bottom + margin};
    }

    std::vector<Point> curve(std::size_t band, std::size_t tail, std::size_t head) {
        std::vector<Point> points = std::move(drawings_[band].curves[{tail, head}]);
        for (Point& point : points)
            point = {point.x + bands_[band].origin.x, point.y + bands_[band].origin.y};
        return points;
    }

    Route route(std::size_t edge) {
        const auto [from, to] = edges_[edge];
        const bool is_cut = band_of_[from] != band_of_[to];
        std::vector<Point> points = curve(band_of_[from], from, is_cut ? border_point(edge) : to);
        const std::vector<Point> rest = is_cut ? curve(band_of_[to], border_point(edge), to) : std::vector<Point>();
        if (points.empty() || (is_cut && rest.empty()))
            return {edges_[edge], direct_curve(layout_.frames[from], layout_.frames[to]), true};
        if (is_cut) {
            const double middle = (points.back().y + rest[0].y) / 2;
            points.insert(points.end(), {{points.back().x, middle}, {rest[0].x, middle}});
            points.insert(points.end(), rest.begin(), rest.end());
        }
        return {edges_[edge], std::move(points)};
    }

    std::vector<Edge> edges_;
    /// By box.
    Numbers rank_, band_of_;
    std::vector<Band> bands_;
    std::vector<Drawing> drawings_;
    Layout layout_;
};

} // namespace

std::string layout_attributes(std::size_t boxes) {
    return cat("ranksep=0.36, nodesep=0.3",
               boxes > 3 * band_boxes ? ", nslimit=0.1, nslimit1=1, mclimit=0.1, splines=line" : "");
}

Layout lay_out(std::span<const Point> sizes, std::vector<Edge> edges) {
    return sizes.empty() ? Layout{{2 * margin, 2 * margin}} : Bands(sizes, std::move(edges)).run();
}

} // namespace reweave::view
