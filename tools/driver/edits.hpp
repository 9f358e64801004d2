// What `edit` does between loading and saving.
#pragma once

#include "tools/driver/inspection.hpp"
#include "tools/edit/edit.hpp"

namespace reweave::driver {

struct Attachment {
    ir::Model model;
    /// For messages; empty if it has no file.
    std::string path = {};
};

/// The flags of the same names.
struct EditRequest {
    editing::Cut cut;
    std::optional<Attachment> append = {}, prepend = {};
    std::vector<editing::Assignment> connect = {}, rename = {};
};

struct EditResult {
    Interface interface;
    /// A line for each decision that joining took.
    std::vector<std::string> notes;
    std::vector<std::string> warnings;
};

/// Why the flags do not go together; empty if they do. It does not look into the attachments.
std::string usage_fault(const EditRequest& request);

/// Leaves the model unusable if it throws.
EditResult edit_model(ir::Model& model, EditRequest request);

} // namespace reweave::driver
