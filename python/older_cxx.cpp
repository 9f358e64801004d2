// Lets the wheel's libraries run on the libstdc++ of GCC 12. A process has only one, and if NumPy is
// imported first that is the system's. The libraries name this one in its place; it loads the real one,
// and supplies the two symbols that they need from a newer release.
#include <ios>
#include <string>

namespace {

/// Since GCC 13 the library constructs `std::cerr` itself, so its users no longer do.
const std::ios_base::Init streams; // NOLINT(bugprone-throwing-static-initialization, cert-err58-cpp)

} // namespace

/// Code that relies on that refers to this symbol, and never calls it.
extern "C" void reweave_streams_are_ready() __asm__("_ZSt21ios_base_library_initv");
extern "C" void reweave_streams_are_ready() {}

#if _GLIBCXX_RELEASE >= 13
template void std::string::_M_replace_cold(char*, std::size_t, const char*, std::size_t, std::size_t);
#endif
