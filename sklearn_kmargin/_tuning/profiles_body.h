// Included once per instruction set, through each_isa.h. The plain loops are vectorised.

inline void profile_row(int profile, double norm, const double* __restrict norms,
                        double* __restrict values, double* __restrict slopes, int64_t count) {
    constexpr int batch = 4 * lanes<double>;
    constexpr double log2_e = 1.4426950408889634;
    // A Matern kernel decays as exp(-a), where a^2 is 4 nu times the squared distance.
    const double four_nu = 2 + 4 * profile;
    for (int64_t first = 0; first < count; first += batch) {
        const int n = count - first < batch ? int(count - first) : batch;
        double a[batch] = {}, decay[batch];
        double *value = values + first, *slope = slopes + first;
        for (int i = 0; i < n; ++i) {
            const double both = norm + norms[first + i], square = both - 2 * value[i];
            // What is left of the distance between equal rows is rounding.
            a[i] = square > 1e-14 * both ? square : 0.0;
        }
        if (profile != PROFILE_RBF) {
            for (int i = 0; i < batch; ++i) a[i] = std::sqrt(four_nu * a[i]);
        }
        // Smaller values would change nothing, and their products would be slow subnormals.
        for (int i = 0; i < batch; ++i) a[i] = a[i] < 36 ? a[i] : 36;
        for (int i = 0; i < batch; ++i) decay[i] = -log2_e * a[i];
        two_to_the<double, 4>(decay);
        if (profile == PROFILE_MATERN12) {
            for (int i = 0; i < n; ++i) {
                value[i] = decay[i];
                slope[i] = -decay[i] * a[i] / (a[i] * a[i] + 1e-300);  // 0 for equal rows
            }
        } else if (profile == PROFILE_MATERN32) {
            for (int i = 0; i < n; ++i) {
                value[i] = (1 + a[i]) * decay[i];
                slope[i] = -3 * decay[i];
            }
        } else if (profile == PROFILE_MATERN52) {
            for (int i = 0; i < n; ++i) {
                value[i] = (1 + a[i] + a[i] * a[i] * (1.0 / 3)) * decay[i];
                slope[i] = -5.0 / 3 * (1 + a[i]) * decay[i];
            }
        } else {
            for (int i = 0; i < n; ++i) {
                value[i] = decay[i];
                slope[i] = -decay[i];
            }
        }
    }
}
