for program in kernels shapes sums; do printf '#!/bin/sh\n' > $program; chmod +x $program; done
