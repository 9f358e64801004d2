// The linear models and support vector machines of `ai.onnx.ml`.
#include "ops/ml_definition.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace reweave::ops {
namespace {

using Row = std::span<const double>;

double dot(Row a, Row b) {
    return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

std::int64_t place_of_largest(Row scores) {
    return std::ranges::max_element(scores) - scores.begin();
}

/// `coefficients` as `count` rows, times each example, plus `intercepts` if there are any.
Reals linear_scores(const Call& call, const Examples& x, std::size_t count) {
    const Reals weights = numbers_of(call.attributes, "coefficients");
    const Reals intercepts = numbers_of(call.attributes, "intercepts");
    require(x.width > 0 && weights.size() % x.width == 0 && weights.size() / x.width == count,
            "its coefficients do not fit its input");
    Reals scores;
    for (std::size_t row = 0; row < x.rows; ++row)
        for (std::size_t k = 0; k < count; ++k)
            scores.push_back(dot(x[row], Row(weights).subspan(k * x.width)) +
                             (intercepts.size() == count ? intercepts[k] : 0));
    return scores;
}

void infer_linear_regressor(const Site& site) {
    site.set(SymDims{row_count(site), site.attributes.get_int("targets", 1)});
}

void linear_regressor(const Call& call) {
    const Examples x(call);
    const auto targets = static_cast<std::size_t>(call.attributes.get_int("targets", 1));
    Reals scores = linear_scores(call, x, targets);
    const Transform how = transform_of(call);
    for (std::size_t row = 0; row < x.rows && (targets > 1 || how == Transform::probit); ++row)
        transform(std::span(scores).subspan(row * targets, targets), how);
    call.give(scores);
}

void infer_linear_classifier(const Site& site) {
    infer_classifier(site, static_cast<std::int64_t>(class_labels(site.attributes).size()));
}

/// Two classes may share one row of coefficients.
void linear_classifier(const Call& call) {
    const Examples x(call);
    const std::size_t classes = class_labels(call.attributes).size();
    const bool is_shared = classes == 2 && numbers_of(call.attributes, "coefficients").size() == x.width;
    const Reals raw = linear_scores(call, x, is_shared ? 1 : classes);
    Reals scores = is_shared ? Reals() : raw;
    Ints labels(x.rows);
    for (std::size_t row = 0; row < x.rows; ++row) {
        if (is_shared) {
            labels[row] = raw[row] > 0 ? 1 : 0;
            scores.insert(scores.end(), {1 - raw[row], raw[row]});
        } else {
            labels[row] = place_of_largest(Row(raw).subspan(row * classes, classes));
            transform(std::span(scores).subspan(row * classes, classes), transform_of(call));
        }
    }
    give_labels(call, labels);
    call.give(scores, 1);
}

class Kernel {
  public:
    explicit Kernel(const Call& call)
        : kind_(call.choice("kernel_type", {"LINEAR", "POLY", "RBF", "SIGMOID"})),
          parameters_(numbers_of(call.attributes, "kernel_params")),
          vectors_(numbers_of(call.attributes, "support_vectors")) {
        parameters_.resize(3);
    }

    /// Of `x` with each of the `count` support vectors.
    [[nodiscard]] Reals operator()(Row x, std::size_t count) const {
        require(!x.empty() && vectors_.size() % x.size() == 0 && vectors_.size() / x.size() == count,
                "its support vectors do not fit its input");
        Reals found(count);
        for (std::size_t i = 0; i < count; ++i)
            found[i] = of(x, Row(vectors_).subspan(i * x.size(), x.size()));
        return found;
    }

  private:
    [[nodiscard]] double of(Row a, Row b) const {
        const double gamma = parameters_[0];
        switch (kind_) {
        case 0: return dot(a, b);
        case 1: return std::pow(gamma * dot(a, b) + parameters_[1], parameters_[2]);
        case 2: return std::exp(-gamma * (dot(a, a) - 2 * dot(a, b) + dot(b, b)));
        default: return std::tanh(gamma * dot(a, b) + parameters_[1]);
        }
    }

    std::size_t kind_;
    Reals parameters_, vectors_;
};

void svm_regressor(const Call& call) {
    const Examples x(call);
    const Kernel kernel(call);
    const Reals weights = numbers_of(call.attributes, "coefficients");
    const Reals rho = numbers_of(call.attributes, "rho");
    const bool is_linear = call.attributes.get_int("n_supports", 0) == 0;
    require(!rho.empty(), "it has no 'rho'");
    Reals scores = is_linear ? linear_scores(call, x, 1) : Reals(x.rows);
    for (std::size_t row = 0; row < x.rows; ++row) {
        scores[row] += rho[0] + (is_linear ? 0 : dot(weights, kernel(x[row], weights.size())));
        if (call.flag("one_class"))
            scores[row] = scores[row] > 0 ? 1 : -1;
    }
    call.give(scores);
}

/// The chances of `k` classes that best explain those of each against each other, `wins[i * k + j]`: the second method
/// of Wu, Lin and Weng, by coordinate descent. It stops where libsvm does, since that shows in the result.
Reals couple(const Reals& wins, std::size_t k) {
    Reals q(k * k);
    for (std::size_t i = 0; i < k; ++i) {
        for (std::size_t j = 0; j < k; ++j) {
            if (i != j) {
                q[i * k + i] += wins[j * k + i] * wins[j * k + i];
                q[i * k + j] = -wins[j * k + i] * wins[i * k + j];
            }
        }
    }
    Reals p(k, 1 / static_cast<double>(k));
    const auto slope = [&](std::size_t i) { return dot(p, Row(q).subspan(i * k)); };
    const auto level = [&] {
        double total = 0;
        for (std::size_t i = 0; i < k; ++i)
            total += p[i] * slope(i);
        return total;
    };
    for (int round = 0; round < 100; ++round) {
        const double mean = level();
        double worst = 0;
        for (std::size_t i = 0; i < k; ++i)
            worst = std::max(worst, std::abs(slope(i) - mean));
        if (worst < 0.005 / static_cast<double>(k))
            break;
        for (std::size_t i = 0; i < k; ++i) {
            const double step = (level() - slope(i)) / q[i * k + i];
            p[i] += step;
            for (double& chance : p)
                chance /= 1 + step;
        }
    }
    return p;
}

/// With support vectors, and without Platt's scaling, the scores are those of each pair of classes.
void infer_svm_classifier(const Site& site) {
    const auto classes = static_cast<std::int64_t>(class_labels(site.attributes).size());
    const bool by_pair = !site.attributes.get_ints("vectors_per_class").empty() && classes > 2 &&
                         site.attributes.get_floats("prob_a").empty();
    infer_classifier(site, by_pair ? classes * (classes - 1) / 2 : classes);
}

/// One against one.
class Votes {
  public:
    Votes(const Call& call, std::size_t classes)
        : classes_(classes), kernel_(call), weights_(numbers_of(call.attributes, "coefficients")),
          rho_(numbers_of(call.attributes, "rho")), slopes_(numbers_of(call.attributes, "prob_a")),
          offsets_(numbers_of(call.attributes, "prob_b")) {
        for (const std::int64_t count : call.attributes.get_ints("vectors_per_class")) {
            require(count >= 0 && std::cmp_less_equal(count, weights_.size()), "it has too few coefficients");
            starts_.push_back(starts_.back() + count);
        }
        const std::size_t pairs = classes * (classes - 1) / 2;
        require(classes > 1 && starts_.size() == classes + 1 && weights_.size() == (classes - 1) * starts_.back() &&
                    rho_.size() == pairs && slopes_.size() == offsets_.size() &&
                    (slopes_.empty() || slopes_.size() == pairs),
                "its attributes do not fit its classes");
    }

    /// Gives the class, and sets the scores.
    std::int64_t cast(Row x, Reals& scores) const {
        const Reals near = kernel_(x, starts_.back());
        const auto pull = [&](std::size_t of, std::size_t row) {
            return dot(Row(near).subspan(starts_[of], starts_[of + 1] - starts_[of]),
                       Row(weights_).subspan(row * starts_.back() + starts_[of]));
        };
        Reals votes(classes_);
        Reals wins(classes_ * classes_);
        scores.clear();
        for (std::size_t i = 0; i < classes_; ++i) {
            for (std::size_t j = i + 1; j < classes_; ++j) {
                const std::size_t pair = scores.size();
                scores.push_back(pull(i, j - 1) + pull(j, i) + rho_[pair]);
                ++votes[scores[pair] > 0 ? i : j];
                if (slopes_.empty())
                    continue;
                const double chance = 1 / (1 + std::exp(scores[pair] * slopes_[pair] + offsets_[pair]));
                wins[i * classes_ + j] = std::clamp(chance, 1e-7, 1 - 1e-7);
                wins[j * classes_ + i] = 1 - wins[i * classes_ + j];
            }
        }
        if (!slopes_.empty())
            scores = couple(wins, classes_);
        else if (classes_ == 2)
            scores.insert(scores.begin(), -scores[0]);
        return place_of_largest(votes);
    }

  private:
    std::size_t classes_;
    Kernel kernel_;
    Reals weights_, rho_, slopes_, offsets_;
    /// Of each class's support vectors, and their end.
    std::vector<std::size_t> starts_{0};
};

void svm_classifier(const Call& call) {
    const Examples x(call);
    const std::size_t classes = class_labels(call.attributes).size();
    const Reals rho = numbers_of(call.attributes, "rho");
    require(!rho.empty(), "it has no 'rho'");
    const bool is_linear = call.attributes.get_ints("vectors_per_class").empty();
    const Reals linear = is_linear ? linear_scores(call, x, classes) : Reals();
    const std::optional<Votes> votes = is_linear ? std::nullopt : std::optional(Votes(call, classes));
    Ints labels(x.rows);
    Reals all;
    for (std::size_t row = 0; row < x.rows; ++row) {
        Reals scores;
        for (std::size_t k = 0; is_linear && k < classes; ++k)
            scores.push_back(linear[row * classes + k] + rho[0]);
        labels[row] = votes ? votes->cast(x[row], scores) : place_of_largest(scores);
        transform(scores, transform_of(call));
        all.insert(all.end(), scores.begin(), scores.end());
    }
    give_labels(call, labels);
    call.give(all, 1);
}

} // namespace

Family ml_margin_operators() {
    return {
        {"LinearRegressor", opaque, shapes_only, infer_linear_regressor, linear_regressor},
        {"LinearClassifier", opaque, shapes_only, infer_linear_classifier, linear_classifier},
        {"SVMRegressor", opaque, shapes_only, [](const Site& site) { site.set(SymDims{row_count(site), 1}); },
         svm_regressor},
        {"SVMClassifier", opaque, shapes_only, infer_svm_classifier, svm_classifier},
    };
}

} // namespace reweave::ops
