#include <stdexcept>

template <class T> constexpr T larger(T a, T b) {
    if (a > b) // all
        return a; // none
    return b; // all
}

template <class T> T never_used(T a) {
    return a; // none
}

struct Square {
    explicit Square(int side) // all
        : side_(side) {} // all
    void unused() noexcept {} // none
    int area() const {
        if (side_ < 0) // all
            throw std::domain_error("side"); // all
        return side_ * side_; // none
    }
    int side_;
};
