#include "shapes.h"

#include <cstdlib>

static_assert(larger(2, 1) == 2);

static bool close(int a) {
    return a == 3; // none
}

int main(int count, char **) {
    auto idle = [&] { // all
        return close(count); // none
    };
    try {
        if (Square(-1).area() + // all
            close(count)) // none
            return 1; // none
    } catch (const std::domain_error &) {
        if (larger(1, 2) + // all
            std::abs(count) == 0) // all
            return 1; // none
    }
    try {
        count = larger(count, 5); // all
        Square(-1).area(); // all
        return idle(); // none
    } catch (const std::domain_error &) { // all
        return count != 5; // all
    }
}
