#include "pcg.h"

const hl_u128 hl_pcg_multiplier = {0x2360ED051FC65DA4, 0x4385DF649FCCF645};
