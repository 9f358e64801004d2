// All the mentions of one thing, and whether it may be renamed.
#pragma once

#include "tools/lsp/workspace.hpp"

namespace reweave::lsp {

struct References {
    std::shared_ptr<Snapshot> file;
    std::vector<std::size_t> mentions;
};

/// In `file` alone. Those of an operator or a function that is built in go by its name.
std::vector<std::size_t> same_in_file(const Mentions& file, const Mentions& origin, std::size_t index);
/// For what is declared, also in the other files of the workspace.
std::vector<References> find_references(Workspace& workspace, const std::shared_ptr<Snapshot>& origin,
                                        std::size_t index);

/// Throws an `Error` that says why not.
void require_renamable(const Mentions& mentions, std::size_t index);
/// Throws `Error` if `name` is not of the right form, or would change what a name in one of the files means.
void require_free_name(std::span<const References> all, const std::string& name);

} // namespace reweave::lsp
