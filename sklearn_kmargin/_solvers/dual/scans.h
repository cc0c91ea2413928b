// The passes over a working set that sequential minimal optimisation makes.
#pragma once

#include "isa.h"

namespace km {

// Row i may rise with slope gradient + rise, and fall with slope gradient + fall. A row at its
// bound has an infinite offset there. `count` is a multiple of 32, and so of any vector.
template <class T>
struct Slopes {
    T* gradient;
    T* rise;
    T* fall;
    T* diagonal;
    int64_t count;
};

struct Choice {
    int64_t row;
    double slope;
};

}  // namespace km

#define KM_BODY "scans_body.h"
#include "each_isa.h"
#undef KM_BODY

namespace km {

template <class T>
Choice update_and_choose(int isa, const Slopes<T>& slopes, const T* up, const T* down, T step) {
    return KM_DISPATCH(isa, update_and_choose<T>(slopes, up, down, step));
}

template <class T>
Choice choose_partner(int isa, const Slopes<T>& slopes, Choice first, const T* row) {
    return KM_DISPATCH(isa, choose_partner<T>(slopes, first, row));
}

template <class T>
void subtract_row(int isa, double* gradient, double coef, const T* row, int64_t count) {
    KM_DISPATCH(isa, subtract_row<T>(gradient, coef, row, count));
}

}  // namespace km
