// A scene as a page. The page lays it out by itself, since it must do so again whenever a fold opens or closes.
#pragma once

#include "tools/view/label.hpp"

namespace reweave::view {

/// What `picture.js` takes.
struct Picture {
    /// A `<g>` for each item, in order, and not yet in its place.
    std::string shapes;
    /// `items`, each with its size and with its `sources` or its own `items`.
    std::string data;
};

/// With `details`, the data has all that the panel shows, and folds.
Picture make_picture(const Scene& scene, Labeller& labeller, bool details);
std::string render_page(const Scene& scene);

} // namespace reweave::view
