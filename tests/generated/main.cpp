// Usage: rewrite_generated SET MODEL OUT NUMERICS [--simplify]
#include "rule_sets.hpp"

#include <cstdio>

int main(int argc, char** argv) {
    if (argc < 5)
        return 2;
    try {
        reweave::Model model = reweave::load(argv[2]);
        reweave::rewrite(model, rule_sets.at(argv[1])(),
                         {.numerics = reweave::parse_numerics(argv[4]).value(), .simplify = argc > 5});
        reweave::save(model, argv[3]);
    } catch (const std::exception& error) {
        (void)std::fprintf(stderr, "%s\n", error.what());
        return 1;
    }
}
