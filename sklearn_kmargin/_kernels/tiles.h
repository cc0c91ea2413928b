// Kernel values in tiles. Every built-in kernel has the form
//
//     k(x, z) = link(offset(x) + offset(z) + sum over features of metric(x_j, z_j))
//
// on rows that were shifted and scaled beforehand. Target rows are packed into strips of eight
// vectors; source rows stream past a strip in batches whose values stay in the L1 cache.
#pragma once

#include "isa.h"

namespace km {

enum Metric { DOT, MANHATTAN, SQUARED_DISTANCE, CHI_SQUARED };
enum Link { IDENTITY, EXP2, POWER, TANH, MATERN12, MATERN32, MATERN52 };

constexpr int strip_vectors = 8;
constexpr int batch_rows = 48;

struct Formula {
    int metric, link, degree;
    bool by_pairs;  // sparse rows are merged pair by pair, which is slow but does not cancel
};

// What each feature's term is multiplied by, for rows that were not scaled beforehand.
template <class T>
struct Weights {
    T shared;
    const T* by_feature;  // takes the place of `shared` unless it is null
    T operator[](int64_t feature) const { return by_feature ? by_feature[feature] : shared; }
};

// The rows index[0], ..., index[count - 1] of a matrix that is dense, or CSR if it has indptr.
struct Rows {
    const void* values;
    const void* offsets;
    const int64_t* indptr;
    const int64_t* columns;
    const int64_t* index;
    int64_t count, n_features;
};

// What becomes of the values K[source, target]. Outputs that are not wanted are null.
// Sources and targets are both dense or both sparse.
struct Job {
    Formula formula;
    Rows sources, targets;
    void* matrix;  // matrix[source, target] = K
    int64_t matrix_stride;
    bool adds;  // to the matrix, instead of overwriting it
    const void* coef;  // product[output, target] += coef[output, :] @ K
    double* product;
    int64_t n_outputs;
    bool symmetric;  // sources and targets are the same rows, so one triangle is enough
};

// One thread's memory.
struct Scratch {
    void* strip;      // the packed targets
    void* sums;       // one double per output and target of the strip
    int32_t* slots;   // sparse targets: each feature's place in the strip, zero if absent
    double* mirror;   // symmetric products: what the other triangle adds, for each output
};

}  // namespace km

#define KM_BODY "links_body.h"
#include "each_isa.h"
#undef KM_BODY

#define KM_BODY "pairs_body.h"
#include "each_isa.h"
#undef KM_BODY

#define KM_BODY "tiles_body.h"
#include "each_isa.h"
#undef KM_BODY

namespace km {

template <class T>
int strip_width(int isa) {
    return KM_DISPATCH(isa, width<T>);
}

template <class T>
void run_strip(int isa, const Job& job, int64_t first, const Scratch& scratch) {
    KM_DISPATCH(isa, run_strip<T>(job, first, scratch));
}

template <class T>
void pack_strips(int isa, const Rows& rows, T* strips) {
    KM_DISPATCH(isa, pack_strips<T>(rows, strips));
}

template <class T>
void row_from_strips(int isa, const Formula& formula, const Rows& rows, int64_t row,
                     const T* strips, T* out) {
    KM_DISPATCH(isa, row_from_strips<T>(formula, rows, row, strips, out));
}

inline void run_pairs(int isa, const Job& job, const Weights<double>& weights, double rate,
                      double constant, double* spread) {
    KM_DISPATCH(isa, run_pairs(job, weights, rate, constant, spread));
}

}  // namespace km
