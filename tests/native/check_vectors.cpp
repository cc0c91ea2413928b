// Checks the vector code against plain loops, without Python, so that it can be cross-compiled.
#include <algorithm>
#include <cstdio>
#include <numeric>
#include <random>
#include <vector>

#include "scans.h"
#include "tiles.h"

namespace {

constexpr int n = 203, d = 7;

template <class T>
struct Data {
    std::vector<T> values, offsets, coef;
    std::vector<int64_t> index, indptr, columns;

    explicit Data(int metric) : values(n * d), offsets(n), coef(n), index(n), indptr(n + 1), columns(n * d) {
        std::mt19937 engine(0);
        std::uniform_real_distribution<T> uniform(-1, 1);
        for (T& value : values) value = uniform(engine);
        for (T& value : coef) value = uniform(engine);
        std::iota(index.rbegin(), index.rend(), 0);
        for (int i = 0; i <= n; ++i) indptr[i] = i * d;
        for (int p = 0; p < n * d; ++p) {
            columns[p] = p % d;
            if (p >= (n - 20) * d) values[p] = values[p - 20 * d];  // copies of earlier rows
            if (metric == km::CHI_SQUARED) values[p] = std::fabs(values[p]);
            if (metric == km::DOT) offsets[p / d] -= values[p] * values[p] / 2;
        }
    }

    double entry(const km::Formula& formula, int i, int j) const {
        double sum = offsets[index[i]] + offsets[index[j]], squares = 0;
        for (int k = 0; k < d; ++k) {
            const double x = values[index[i] * d + k], z = values[index[j] * d + k];
            squares += (x - z) * (x - z);
            if (formula.metric == km::DOT) sum += x * z;
            else if (formula.metric == km::CHI_SQUARED) sum -= (x - z) * (x - z) / (x + z);
            else sum -= formula.metric == km::MANHATTAN ? std::fabs(x - z) : (x - z) * (x - z);
        }
        const double r = std::log(2.0) * std::sqrt(formula.metric == km::DOT ? squares / 2 : squares);
        if (formula.link == km::MATERN12) return std::exp(-r);
        if (formula.link == km::MATERN32) return (1 + r) * std::exp(-r);
        if (formula.link == km::MATERN52) return (1 + r + r * r / 3) * std::exp(-r);
        if (formula.link == km::EXP2) return std::exp2(sum);
        return formula.link == km::TANH ? std::tanh(sum) : std::pow(sum, formula.degree);
    }
};

template <class T>
double tile_error(int isa, km::Formula formula, bool sparse, bool symmetric) {
    const Data<T> data(formula.metric);
    const km::Rows rows{data.values.data(), data.offsets.data(), sparse ? data.indptr.data() : nullptr,
                        data.columns.data(), data.index.data(), n, d};
    std::vector<double> product(n), mirror(n), sums(128);
    std::vector<T> strip(128 * (d + 2));
    std::vector<int32_t> slots(d);
    const km::Job job{formula, rows, rows, nullptr, 0, false, data.coef.data(), product.data(), 1, symmetric};
    const km::Scratch scratch{strip.data(), sums.data(), slots.data(), symmetric ? mirror.data() : nullptr};
    for (int first = 0; first < n; first += km::strip_width<T>(isa)) km::run_strip<T>(isa, job, first, scratch);

    double worst = 0;
    for (int j = 0; j < n; ++j) {
        double expected = 0, size = 0;
        for (int i = 0; i < n; ++i) {
            const double term = data.coef[i] * data.entry(formula, i, j);
            expected += term;
            size += std::fabs(term);
        }
        const double error = std::fabs(product[j] + mirror[j] - expected) / size;
        if (!(error <= worst)) worst = error;
    }
    return worst;
}

template <class T>
bool scans_agree(int isa) {
    constexpr int count = 192;
    const Data<T> data(km::DOT);
    std::vector<T> gradient(data.coef), zeros(count), diagonal(count, 2);
    const T* row = data.values.data();
    const km::Slopes<T> slopes{gradient.data(), zeros.data(), zeros.data(), diagonal.data(), count};
    const km::Choice first = km::update_and_choose<T>(isa, slopes, row, zeros.data(), T(0.5));
    const km::Choice second = km::choose_partner<T>(isa, slopes, first, row);

    std::vector<double> moved(count), gain(count);
    for (int i = 0; i < count; ++i) moved[i] = data.coef[i] - 0.5 * row[i];
    for (int i = 0; i < count; ++i) gain[i] = std::pow(first.slope - moved[i], 2) / (4 - 2 * row[i]);
    return first.row == std::max_element(moved.begin(), moved.end()) - moved.begin() &&
           second.row == std::max_element(gain.begin(), gain.end()) - gain.begin();
}

template <class T>
int count_failures(int isa) {
    const km::Formula formulas[] = {
        {km::DOT, km::EXP2, 0, false},     {km::SQUARED_DISTANCE, km::EXP2, 0, true},
        {km::DOT, km::POWER, 3, false},    {km::MANHATTAN, km::EXP2, 0, true},
        {km::DOT, km::TANH, 0, false},     {km::CHI_SQUARED, km::EXP2, 0, true},
        {km::DOT, km::MATERN12, 0, false}, {km::SQUARED_DISTANCE, km::MATERN12, 0, true},
        {km::DOT, km::MATERN32, 0, false}, {km::DOT, km::MATERN52, 0, false}};
    int failures = !scans_agree<T>(isa);
    for (const km::Formula& formula : formulas) {
        for (int variant = 0; variant < 4; ++variant) {
            const bool sparse = variant & 1, symmetric = variant & 2;
            const double error = tile_error<T>(isa, formula, sparse, symmetric);
            failures += !(error < 20 * std::numeric_limits<T>::epsilon());
        }
    }
    return failures;
}

}  // namespace

int main() {
    int failures = 0;
    for (int isa = 0; isa <= km::widest_isa(); ++isa) {
        failures += count_failures<float>(isa) + count_failures<double>(isa);
        std::printf("strips of %d floats: %d failures so far\n", km::strip_width<float>(isa), failures);
    }
    return failures != 0;
}
