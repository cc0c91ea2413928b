// Included once per instruction set, through each_isa.h. The plain loops are vectorised.

template <class T>
void profile_row(int profile, const double* __restrict norms, const double* __restrict dots,
                 T* __restrict values, T* __restrict slopes, int64_t count) {
    constexpr int batch = 4 * lanes<T>;
    constexpr T log2_e = 1.4426950408889634, tiny = std::numeric_limits<T>::min();
    // A Matern kernel decays as exp(-a), where a^2 is 4 nu times the squared distance.
    const T four_nu = 2 + 4 * profile;
    for (int64_t first = 0; first < count; first += batch) {
        const int n = count - first < batch ? int(count - first) : batch;
        T a[batch] = {}, decay[batch];
        T *value = values + first, *slope = slopes + first;
        for (int i = 0; i < n; ++i) {
            const double both = norms[0] + norms[first + i], square = both - 2 * dots[first + i];
            // What is left of the distance between equal rows is rounding.
            a[i] = T(square > 1e-14 * both ? square : 0.0);
        }
        if (profile != PROFILE_RBF) {
            for (int i = 0; i < batch; ++i) a[i] = std::sqrt(four_nu * a[i]);
        }
        // Smaller values would change nothing, and their products would be slow subnormals.
        for (int i = 0; i < batch; ++i) a[i] = a[i] < 36 ? a[i] : 36;
        for (int i = 0; i < batch; ++i) decay[i] = -log2_e * a[i];
        two_to_the<T, 4>(decay);
        if (profile == PROFILE_MATERN12) {
            for (int i = 0; i < n; ++i) {
                value[i] = decay[i];
                slope[i] = -decay[i] * a[i] / (a[i] * a[i] + tiny);  // 0 for equal rows
            }
        } else if (profile == PROFILE_MATERN32) {
            for (int i = 0; i < n; ++i) {
                value[i] = (1 + a[i]) * decay[i];
                slope[i] = -3 * decay[i];
            }
        } else if (profile == PROFILE_MATERN52) {
            for (int i = 0; i < n; ++i) {
                value[i] = (1 + a[i] + a[i] * a[i] * T(1.0 / 3)) * decay[i];
                slope[i] = T(-5.0 / 3) * (1 + a[i]) * decay[i];
            }
        } else {
            for (int i = 0; i < n; ++i) {
                value[i] = decay[i];
                slope[i] = -decay[i];
            }
        }
    }
}
