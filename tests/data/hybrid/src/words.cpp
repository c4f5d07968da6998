#include <cstdlib>
#include <utility>

int main() { return std::make_pair(std::abs(-1), 2).first - 1; }
