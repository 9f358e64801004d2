# Writes OUTPUT, which defines `shipped_files()` from the rule files below ROOT that the file LIST names.
file(READ "${LIST}" files)
string(STRIP "${files}" files)
set(entries "")
foreach(file IN LISTS files)
  file(RELATIVE_PATH name "${ROOT}" "${file}")
  string(REGEX REPLACE "\\.rules$" "" name "${name}")
  string(REPLACE "/" "." name "${name}")
  file(READ "${file}" bytes HEX)
  string(REGEX REPLACE "(..)" "\\\\x\\1" bytes "${bytes}")
  string(APPEND entries "        {\"std.${name}\", \"${bytes}\"},\n")
endforeach()
file(WRITE "${OUTPUT}" "#include \"compiler/syntax/shipped.hpp\"

std::vector<reweave::compiler::ShippedFile> reweave::compiler::shipped_files() {
    return {
${entries}    };
}
")
