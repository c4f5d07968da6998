// The one thing that ml_dtypes takes from an Eigen newer than Debian's 3.4.0.
#include <cstdint>
#include <type_traits>

namespace Eigen::numext {
template <int Bytes>
struct get_integer_by_size {
  using unsigned_type = std::conditional_t<Bytes == 1, uint8_t,
      std::conditional_t<Bytes == 2, uint16_t, std::conditional_t<Bytes == 4, uint32_t, uint64_t>>>;
};
}
