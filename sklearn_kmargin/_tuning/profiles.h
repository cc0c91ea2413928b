// A kernel and its slope, as functions of the scaled squared distance.
#pragma once

#include "isa.h"

namespace km {

// From rough to smooth, as in KERNELS of objective.py.
enum Profile { PROFILE_MATERN12, PROFILE_MATERN32, PROFILE_MATERN52, PROFILE_RBF };

}  // namespace km

#define KM_BODY "profiles_body.h"
#include "each_isa.h"
#undef KM_BODY

namespace km {

// Kernel values and slopes, from the inner products of the first of `count` rows with all of them.
template <class T>
void profile_row(int isa, int profile, const double* norms, const double* dots, T* values,
                 T* slopes, int64_t count) {
    KM_DISPATCH(isa, profile_row(profile, norms, dots, values, slopes, count));
}

}  // namespace km
