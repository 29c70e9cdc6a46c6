#define ELASTICMVS_TARGET portable
#define ELASTICMVS_LANE_COUNT 4
#include "../core/lanes_plain.h"
#include "rows.h"
