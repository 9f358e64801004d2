// Times the generated matcher and the archive of the same rules on one model, in turns.
// Usage: bench_generated MODEL RULES.rwa. Prints the best milliseconds of each.
#include "throughput.hpp"

#include <algorithm>
#include <cstdio>

int main(int argc, char** argv) {
    if (argc != 3)
        return 2;
    try {
        const reweave::RuleSet archive = reweave::RuleSet::load(argv[2]);
        const auto time = [&](const reweave::RuleSet& rules) {
            reweave::Model model = reweave::load(argv[1]);
            return reweave::rewrite(model, rules).rewrite_ms;
        };
        double generated_ms = 1e300;
        double archive_ms = 1e300;
        for (int round = 0; round < 25; ++round) {
            generated_ms = std::min(generated_ms, time(throughput::rules()));
            archive_ms = std::min(archive_ms, time(archive));
        }
        std::printf("%f %f\n", generated_ms, archive_ms);
    } catch (const reweave::Error& error) {
        (void)std::fprintf(stderr, "%s\n", error.what());
        return 1;
    }
}
