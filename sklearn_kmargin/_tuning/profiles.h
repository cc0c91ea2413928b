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

// Replaces inner products of one row with `count` rows by kernel values, and writes their slopes.
inline void profile_row(int isa, int profile, double norm, const double* norms, double* values,
                        double* slopes, int64_t count) {
    KM_DISPATCH(isa, profile_row(profile, norm, norms, values, slopes, count));
}

}  // namespace km
