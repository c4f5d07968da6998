#include "shapes.h"

static_assert(larger(2, 1) == 2);

static bool close(int a) {
    return a == 3; // none
}

int main(int count, char **) {
    auto idle = [&] { // all
        return close(count); // none
    };
    try {
        count = larger(count, 5); // all
        Square(-1).area(); // all
        return idle(); // none
    } catch (const std::domain_error &) { // all
        return count != 5; // all
    }
}
