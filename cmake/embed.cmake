# Writes OUTPUT: the text of TEMPLATES, and a hash of those and of the GENERATOR's sources.
set(files "")
foreach(path IN LISTS TEMPLATES)
  file(READ ${path} text)
  string(APPEND files "    {\"${path}\", R\"kiln(${text})kiln\"sv},\n")
endforeach()

set(hashes "")
foreach(path IN LISTS TEMPLATES GENERATOR)
  file(SHA256 ${path} hash)
  string(APPEND hashes "${path} ${hash}\n")
endforeach()
string(SHA256 hash "${hashes}")
string(SUBSTRING ${hash} 0 32 hash)

file(WRITE ${OUTPUT} "#include \"codegen/emit/template_library.h\"

namespace kiln::detail {

// Counting so many characters at compile time would pass clang's limit.
using std::string_view_literals::operator\"\"sv;

constexpr EmbeddedFile files[] = {
${files}};

std::span<const EmbeddedFile> embedded_templates() { return files; }
std::string_view generator_hash() { return \"${hash}\"; }

}  // namespace kiln::detail
")
